// Package operationtemplate stores OperationTemplates, and keeps the built-in ones present.
package operationtemplate

import (
	"context"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/templates"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
	opsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/validation"
)

type template = *opsv1alpha1.OperationTemplate

// NewREST returns the storage of OperationTemplates.
func NewREST(scheme *runtime.Scheme, options generic.RESTOptionsGetter, catalog *templates.Catalog) (*store.REST, error) {
	return store.New(scheme, options, store.Kind[template]{
		Resource: opsv1alpha1.Resource("operationtemplates"),
		Singular: "operationtemplate",
		New:      func() template { return &opsv1alpha1.OperationTemplate{} },
		NewList:  func() runtime.Object { return &opsv1alpha1.OperationTemplateList{} },
		Rules: store.Rules[template]{
			Spec:          func(t template) any { return &t.Spec },
			PrepareCreate: normalize,
			PrepareUpdate: func(t, _ template) { normalize(t) },
			ValidateCreate: func(ctx context.Context, t template) field.ErrorList {
				errs := opsvalidation.ValidateOperationTemplate(t)
				if templates.Reserved(t.Name) && !installing(ctx) {
					errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), t.Name,
						"names with a dot are reserved for built-in templates; use a dash instead"))
				}
				return thenNarrowing(errs, catalog, t)
			},
			ValidateUpdate: func(_ context.Context, t, old template) field.ErrorList {
				return thenNarrowing(opsvalidation.ValidateOperationTemplateUpdate(t, old), catalog, t)
			},
		},
		Columns: []store.Column[template]{
			{Name: "Type", Description: "The type of the template's Operations.", Value: func(t template) string { return string(t.Spec.Type) }},
			{Name: "Engine", Description: "The engine that runs them.", Value: func(t template) string { return string(t.Spec.Engine) }},
			{Name: "Approval", Description: "Whether the template requires an approval.", Value: func(t template) string { return strconv.FormatBool(t.Spec.RequiresApproval) }},
			{Name: "Description", Description: "What the template does.", Wide: true, Value: func(t template) string { return strings.Join(strings.Fields(t.Spec.Description), " ") }},
		},
	})
}

func normalize(t template) {
	freeform.Normalize(t.Spec.InputSchema, nil)
	freeform.Normalize(t.Spec.Parameters, nil)
}

// thenNarrowing compiles a schema only once the shape's limits are known to hold.
func thenNarrowing(shapeErrs field.ErrorList, catalog *templates.Catalog, t template) field.ErrorList {
	if len(shapeErrs) > 0 || templates.Reserved(t.Name) {
		return shapeErrs
	}
	return catalog.ValidateNarrowing(t)
}
