// Package instancerights keeps the writer of an instance from borrowing the controller's rights.
package instancerights

import (
	"context"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/access"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/admission/rule"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

type instance = *appsv1alpha1.ApplicationInstance

type need struct {
	right access.Right
	field string
}

// New returns the plugin.
func New(checker *access.Checker) admission.Interface {
	return rule.Late(func(ctx context.Context, r rule.Request[instance]) error {
		for _, n := range needs(r.Object, r.Old) {
			if err := checker.Require(ctx, r, r.Caller(), n.right, n.field+" needs"); err != nil {
				return err
			}
		}
		return nil
	}, admission.Create, admission.Update)
}

func needs(changed, old instance) []need {
	if old == nil {
		old = &appsv1alpha1.ApplicationInstance{}
	}
	var all []need
	secret := func(name, path string) {
		all = append(all, need{access.Right{Verb: "get", Namespace: changed.Namespace, Resource: "secrets", Name: name}, path})
	}

	values, oldValues := ptr.Deref(changed.Spec.Values, appsv1alpha1.ValuesSpec{}), ptr.Deref(old.Spec.Values, appsv1alpha1.ValuesSpec{})
	if values.SecretRef != nil && !ptr.Equal(values.SecretRef, oldValues.SecretRef) {
		secret(values.SecretRef.Name, "spec.values.secretRef")
	}

	// A new URL would send the credentials to another server.
	chart, oldChart := ptr.Deref(changed.Spec.Chart, appsv1alpha1.ChartSpec{}), ptr.Deref(old.Spec.Chart, appsv1alpha1.ChartSpec{})
	moved := chart.URL != oldChart.URL
	if chart.SecretRef != nil && (moved || !ptr.Equal(chart.SecretRef, oldChart.SecretRef)) {
		secret(chart.SecretRef.Name, "setting spec.chart.secretRef, or spec.chart.url beside it,")
	}
	if chart.CertSecretRef != nil && (moved || !ptr.Equal(chart.CertSecretRef, oldChart.CertSecretRef)) {
		secret(chart.CertSecretRef.Name, "setting spec.chart.certSecretRef, or spec.chart.url beside it,")
	}

	if adopts(changed) && !adopts(old) && changed.Spec.Release != nil {
		all = append(all, need{access.Right{
			Verb: "update", Namespace: changed.Namespace, Group: helmv2.GroupVersion.Group, Resource: "helmreleases", Name: changed.Spec.Release.Name,
		}, "the annotation " + appsv1alpha1.AdoptAnnotation})
	}
	return all
}

func adopts(i instance) bool {
	return i.Annotations[appsv1alpha1.AdoptAnnotation] == "true"
}
