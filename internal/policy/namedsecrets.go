package policy

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// NamedSecret is a Secret that the author of a change must be allowed to get.
type NamedSecret struct {
	Name string
	// Field names it, and By says what needs the right.
	Field, By string
}

// NewlyNamedSecrets returns the Secrets that a change of inputs puts to a new use.
func NewlyNamedSecrets(changed, old appsv1alpha1.ReleaseInputs) []NamedSecret {
	var named []NamedSecret
	values, oldValues := ptr.Deref(changed.Values, appsv1alpha1.ValuesSpec{}), ptr.Deref(old.Values, appsv1alpha1.ValuesSpec{})
	if values.SecretRef != nil && !ptr.Equal(values.SecretRef, oldValues.SecretRef) {
		named = append(named, NamedSecret{values.SecretRef.Name, "spec.values.secretRef", "spec.values.secretRef"})
	}
	for i, value := range changed.SecretValues {
		// Another key, or another path, could bring a Secret's content to where the author can read it.
		isListed := slices.ContainsFunc(named, func(secret NamedSecret) bool { return secret.Name == value.Name })
		if !isListed && !slices.Contains(old.SecretValues, value) {
			field := fmt.Sprintf("spec.secretValues[%d]", i)
			named = append(named, NamedSecret{value.Name, field, field})
		}
	}

	// A new URL would send the credentials to another server.
	chart, oldChart := ptr.Deref(changed.Chart, appsv1alpha1.ChartSpec{}), ptr.Deref(old.Chart, appsv1alpha1.ChartSpec{})
	credentials := func(field string, secret, oldSecret *appsv1alpha1.SecretReference) {
		if secret != nil && (chart.URL != oldChart.URL || !ptr.Equal(secret, oldSecret)) {
			named = append(named, NamedSecret{secret.Name, field, "setting " + field + ", or spec.chart.url beside it,"})
		}
	}
	credentials("spec.chart.secretRef", chart.SecretRef, oldChart.SecretRef)
	credentials("spec.chart.certSecretRef", chart.CertSecretRef, oldChart.CertSecretRef)
	return named
}
