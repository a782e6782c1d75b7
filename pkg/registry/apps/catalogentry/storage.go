// Package catalogentry stores CatalogEntries.
package catalogentry

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/server/store"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	appsvalidation "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/validation"
)

type entry = *appsv1alpha1.CatalogEntry

// NewREST returns the storage of CatalogEntries and their status.
func NewREST(scheme *runtime.Scheme, options generic.RESTOptionsGetter) (*store.REST, error) {
	return store.New(scheme, options, store.Kind[entry]{
		Resource: appsv1alpha1.Resource("catalogentries"),
		Singular: "catalogentry",
		New:      func() entry { return &appsv1alpha1.CatalogEntry{} },
		NewList:  func() runtime.Object { return &appsv1alpha1.CatalogEntryList{} },
		Rules: store.Rules[entry]{
			Spec:           func(e entry) any { return &e.Spec },
			PrepareCreate:  prepareCreate,
			PrepareUpdate:  prepareUpdate,
			ValidateCreate: func(_ context.Context, e entry) field.ErrorList { return appsvalidation.ValidateCatalogEntry(e) },
			ValidateUpdate: func(_ context.Context, e, _ entry) field.ErrorList { return appsvalidation.ValidateCatalogEntry(e) },
		},
		Status: &store.StatusRules[entry]{
			CopySpec:   func(to, from entry) { to.Spec = from.Spec },
			CopyStatus: func(to, from entry) { to.Status = from.Status },
			Validate:   func(e, _ entry) field.ErrorList { return appsvalidation.ValidateCatalogEntryStatus(e) },
		},
		Columns: []store.Column[entry]{
			{Name: "Chart", Description: "The chart that the entry pins.", Value: func(e entry) string { return chart(e).Name }},
			{Name: "Minimum", Description: "The lowest version that is accepted.", Value: func(e entry) string { return versions(e).Minimum }},
			{Name: "Allowed", Description: "The versions that are accepted.", Value: func(e entry) string { return strings.Join(versions(e).Allowed, " || ") }},
			{Name: "URL", Description: "The chart's repository.", Wide: true, Value: func(e entry) string { return chart(e).URL }},
			{Name: "Latest", Description: "The newest release in the repository, allowed or not.", Value: latest},
			{Name: "Ready", Description: "Whether the repository could be read.", Value: func(e entry) string { return string(ready(e).Status) }},
			{Name: "Message", Description: "The message of the Ready condition.", Wide: true, Value: func(e entry) string { return ready(e).Message }},
		},
	})
}

func prepareCreate(e entry) {
	e.Status = appsv1alpha1.CatalogEntryStatus{}
	normalize(e)
}

// prepareUpdate drops another chart's versions at once, so that no instance is offered one of them.
func prepareUpdate(e, old entry) {
	if old.Spec.Chart != nil && !policy.Pins(e, policy.PinnedChart(old)) {
		e.Status = appsv1alpha1.CatalogEntryStatus{}
	}
	normalize(e)
}

func normalize(e entry) {
	if values := e.Spec.Values; values != nil {
		freeform.Normalize(values.Defaults, nil)
		freeform.Normalize(values.Enforced, nil)
	}
	integrations := ptr.Deref(e.Spec.Integrations, appsv1alpha1.CatalogIntegrations{})
	for _, fragment := range []*appsv1alpha1.IntegrationFragment{integrations.Ingress, integrations.CertManager, integrations.ExternalSecrets} {
		if fragment != nil {
			freeform.Normalize(fragment.Values, nil)
		}
	}
}

func latest(e entry) string {
	for _, listed := range e.Status.Versions {
		if version, err := chartref.ParseVersion(listed.Version); err == nil && version.Prerelease() == "" {
			return listed.Version
		}
	}
	return ""
}

// ready is empty for an entry whose repository nobody reads.
func ready(e entry) metav1.Condition {
	return ptr.Deref(meta.FindStatusCondition(e.Status.Conditions, appsv1alpha1.ConditionReady), metav1.Condition{})
}

func chart(e entry) appsv1alpha1.CatalogChart {
	return ptr.Deref(e.Spec.Chart, appsv1alpha1.CatalogChart{})
}

func versions(e entry) appsv1alpha1.VersionRules {
	return ptr.Deref(e.Spec.Versions, appsv1alpha1.VersionRules{})
}
