// Package baseline is the design that this project replaces: CRDs with our schema,
// under other group names. The program in ./webhook adds our rules to them.
package baseline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/openapi"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	"github.com/vworkspace-io/vworkspace-apiserver/test/cluster"
	"github.com/vworkspace-io/vworkspace-apiserver/test/process"
)

// The groups that stand for apps.vworkspace.io and ops.vworkspace.io.
var (
	Apps = schema.GroupVersion{Group: "apps.baseline.test", Version: "v1alpha1"}
	Ops  = schema.GroupVersion{Group: "ops.baseline.test", Version: "v1alpha1"}
)

type model interface {
	runtime.Object
	OpenAPIModelName() string
}

type kind struct {
	version      schema.GroupVersion
	plural       string
	scope        apiextensionsv1.ResourceScope
	object, list model
	selectable   []string
}

func kinds() []kind {
	const namespaced, global = apiextensionsv1.NamespaceScoped, apiextensionsv1.ClusterScoped
	return []kind{
		{Apps, "applicationinstances", namespaced, &appsv1alpha1.ApplicationInstance{}, &appsv1alpha1.ApplicationInstanceList{},
			[]string{".spec.appRef.catalogId", ".spec.chart.name", ".spec.chart.version"}},
		{Apps, "catalogentries", global, &appsv1alpha1.CatalogEntry{}, &appsv1alpha1.CatalogEntryList{}, nil},
		{Ops, "operations", namespaced, &opsv1alpha1.Operation{}, &opsv1alpha1.OperationList{},
			[]string{".spec.type", ".spec.engine", ".spec.targetRef.name", ".status.phase"}},
		{Ops, "operationschedules", namespaced, &opsv1alpha1.OperationSchedule{}, &opsv1alpha1.OperationScheduleList{}, nil},
		{Ops, "operationtemplates", global, &opsv1alpha1.OperationTemplate{}, &opsv1alpha1.OperationTemplateList{}, nil},
		{Ops, "fleetoperations", global, &opsv1alpha1.FleetOperation{}, &opsv1alpha1.FleetOperationList{}, nil},
		{Ops, "clusters", global, &opsv1alpha1.Cluster{}, &opsv1alpha1.ClusterList{}, nil},
	}
}

// AddToScheme registers our types under the baseline's groups. The scheme must not hold them under ours.
func AddToScheme(scheme *runtime.Scheme) error {
	for _, k := range kinds() {
		scheme.AddKnownTypes(k.version, k.object, k.list)
	}
	metav1.AddToGroupVersion(scheme, Apps)
	metav1.AddToGroupVersion(scheme, Ops)
	return nil
}

// Install creates the CRDs, and returns once they are served.
func Install(ctx context.Context, c *cluster.Cluster) error {
	definitions := openapi.Definitions(spec.MustCreateRef)
	var manifests []string
	for _, k := range kinds() {
		manifest, err := k.manifest(definitions)
		if err != nil {
			return fmt.Errorf("describing %s: %w", k.plural, err)
		}
		manifests = append(manifests, string(manifest))
	}
	if err := c.Apply(ctx, strings.Join(manifests, "\n")); err != nil {
		return err
	}
	return process.Await(ctx, "the baseline's CRDs", func(ctx context.Context) error {
		var errs []error
		for _, k := range kinds() {
			errs = append(errs, c.Probe(c.Config.Host+"/apis/"+k.version.String()+"/"+k.plural)(ctx))
		}
		return errors.Join(errs...)
	})
}

func (k kind) manifest(definitions map[string]common.OpenAPIDefinition) ([]byte, error) {
	name := k.object.OpenAPIModelName()
	encoded, err := json.Marshal(inline(definitions[name].Schema, definitions))
	if err != nil {
		return nil, err
	}
	root := &apiextensionsv1.JSONSchemaProps{}
	if err := json.Unmarshal(encoded, root); err != nil {
		return nil, err
	}
	root.Properties["metadata"] = apiextensionsv1.JSONSchemaProps{Type: "object"}
	version := apiextensionsv1.CustomResourceDefinitionVersion{
		Name: k.version.Version, Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root},
	}
	if _, ok := root.Properties["status"]; ok {
		version.Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
	}
	for _, path := range k.selectable {
		version.SelectableFields = append(version.SelectableFields, apiextensionsv1.SelectableField{JSONPath: path})
	}
	return json.Marshal(apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: k.plural + "." + k.version.Group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: k.version.Group, Scope: k.scope, Versions: []apiextensionsv1.CustomResourceDefinitionVersion{version},
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: k.plural, Kind: name[strings.LastIndex(name, ".")+1:]},
		},
	})
}

// inline resolves references, which a CRD can't hold.
func inline(s spec.Schema, definitions map[string]common.OpenAPIDefinition) spec.Schema {
	switch name := s.Ref.String(); name {
	case "":
	case resource.Quantity{}.OpenAPIModelName():
		// A CRD has its own way to say "a number or a string".
		s = spec.Schema{}
		s.AddExtension("x-kubernetes-int-or-string", true)
		return s
	default:
		s = definitions[name].Schema
	}
	// The generator gives each field that isn't a pointer its zero value as a default.
	if s.Default == "" || s.Default == 0 || s.Default == false || s.Type.Contains("object") {
		s.Default = nil
	}
	properties := map[string]spec.Schema{}
	for name, property := range s.Properties {
		properties[name] = inline(property, definitions)
	}
	s.Properties = properties
	if s.Items != nil {
		s.Items = &spec.SchemaOrArray{Schema: new(inline(*s.Items.Schema, definitions))}
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		s.AdditionalProperties = &spec.SchemaOrBool{Allows: true, Schema: new(inline(*s.AdditionalProperties.Schema, definitions))}
	}
	return s
}
