package renderer

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/chartplan"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/helmstore"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// addedNames are those that Helm, Flux and the renderer put into a plan.
var addedNames = []string{
	managedByLabel, helmstore.ReleaseNameAnnotation, helmstore.ReleaseNamespaceAnnotation, flux.OriginNameLabel,
	"ResourceQuota", "values", "metadata", "labels", "annotations",
}

// knownWords returns the words in a plan's names and paths that are in the charts or in Kubernetes' API.
func knownWords(plan opsv1alpha1.OperationPlan, chartWords sets.Set[string]) []string {
	known := sets.New(chartplan.WordsOf(strings.Join(addedNames, " "))...)
	texts := slices.Clone(plan.DroppedClaims)
	seen := sets.New[reflect.Type]()
	for _, object := range plan.Objects {
		texts = append(texts, object.APIVersion, object.Kind, object.Namespace, object.Name)
		for _, field := range object.Fields {
			texts = append(texts, field.Path)
		}
		for _, image := range object.Images {
			texts = append(texts, image.Container)
		}
		if typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(object.APIVersion, object.Kind)); err == nil {
			addFieldNames(known, reflect.TypeOf(typed), seen)
		}
	}
	for _, finding := range slices.Concat(plan.Refusals, plan.SchemaErrors, plan.UnknownValues) {
		texts = append(texts, finding.Subject)
	}
	for _, finding := range plan.UnknownValues {
		texts = append(texts, finding.Message)
	}
	used := sets.New(chartplan.WordsOf(strings.Join(texts, " "))...)
	return sets.List(used.Intersection(known).Union(used.Intersection(chartWords)))
}

func addFieldNames(names sets.Set[string], of reflect.Type, seen sets.Set[reflect.Type]) {
	if seen.Has(of) {
		return
	}
	seen.Insert(of)
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		addFieldNames(names, of.Elem(), seen)
	case reflect.Struct:
		for field := range of.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names.Insert(strings.ToLower(name))
			addFieldNames(names, field.Type, seen)
		}
	default:
	}
}
