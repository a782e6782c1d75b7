// Package catalogentry stores CatalogEntries.
package catalogentry

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	appsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/validation"
)

type entry = *appsv1alpha1.CatalogEntry

// NewREST returns the storage of CatalogEntries.
func NewREST(scheme *runtime.Scheme, options generic.RESTOptionsGetter) (*store.REST, error) {
	return store.New(scheme, options, store.Kind[entry]{
		Resource: appsv1alpha1.Resource("catalogentries"),
		Singular: "catalogentry",
		New:      func() entry { return &appsv1alpha1.CatalogEntry{} },
		NewList:  func() runtime.Object { return &appsv1alpha1.CatalogEntryList{} },
		Rules: store.Rules[entry]{
			Spec:           func(e entry) any { return &e.Spec },
			PrepareCreate:  normalize,
			PrepareUpdate:  func(e, _ entry) { normalize(e) },
			ValidateCreate: func(_ context.Context, e entry) field.ErrorList { return appsvalidation.ValidateCatalogEntry(e) },
			ValidateUpdate: func(_ context.Context, e, _ entry) field.ErrorList { return appsvalidation.ValidateCatalogEntry(e) },
		},
		Columns: []store.Column[entry]{
			{Name: "Chart", Description: "The chart that the entry pins.", Value: func(e entry) string { return chart(e).Name }},
			{Name: "Minimum", Description: "The lowest version that is accepted.", Value: func(e entry) string { return versions(e).Minimum }},
			{Name: "Allowed", Description: "The versions that are accepted.", Value: func(e entry) string { return strings.Join(versions(e).Allowed, " || ") }},
			{Name: "URL", Description: "The chart's repository.", Wide: true, Value: func(e entry) string { return chart(e).URL }},
		},
	})
}

func normalize(e entry) {
	integrations := ptr.Deref(e.Spec.Integrations, appsv1alpha1.CatalogIntegrations{})
	for _, fragment := range []*appsv1alpha1.IntegrationFragment{integrations.Ingress, integrations.CertManager, integrations.ExternalSecrets} {
		if fragment != nil {
			freeform.Normalize(fragment.Values, nil)
		}
	}
}

func chart(e entry) appsv1alpha1.CatalogChart {
	return ptr.Deref(e.Spec.Chart, appsv1alpha1.CatalogChart{})
}

func versions(e entry) appsv1alpha1.VersionRules {
	return ptr.Deref(e.Spec.Versions, appsv1alpha1.VersionRules{})
}
