// Package typeconverter gives Kubernetes' field manager a TypeConverter that makes server-side apply cheaper.
// Its results are the same as the library's.
package typeconverter

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// New returns a converter for the kinds of the examples.
func New(config *common.OpenAPIV3Config, examples ...runtime.Object) (managedfields.TypeConverter, error) {
	var names []string
	for _, example := range examples {
		names = append(names, util.GetCanonicalTypeName(example))
	}
	models, err := builder3.BuildOpenAPIDefinitionsForResources(config, names...)
	if err != nil {
		return nil, err
	}
	library, err := managedfields.NewTypeConverter(models, false)
	return converter{library}, err
}

// converter hands an object to the library's converter as plain maps. Given a struct, the field
// manager would encode and parse its times and free-form values again at each of its passes.
type converter struct {
	managedfields.TypeConverter
}

func (c converter) ObjectToTyped(object runtime.Object, options ...typed.ValidationOptions) (*typed.TypedValue, error) {
	if _, isStruct := object.(metav1.ObjectMetaAccessor); !isStruct {
		return c.TypeConverter.ObjectToTyped(object, options...)
	}
	// Converting managedFields would be wasted work: the field manager has read them already, and replaces them.
	shallow := reflect.New(reflect.TypeOf(object).Elem())
	shallow.Elem().Set(reflect.ValueOf(object).Elem())
	shallow.Interface().(metav1.Object).SetManagedFields(nil)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(shallow.Interface())
	if err != nil {
		return nil, err
	}
	return c.TypeConverter.ObjectToTyped(&unstructured.Unstructured{Object: content}, options...)
}
