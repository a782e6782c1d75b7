package helm

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// gitOpsWarnings names the changed fields that a GitOps tool will set back.
func gitOpsWarnings(managed []metav1.ManagedFieldsEntry, before, after *appsv1alpha1.ApplicationInstance) []string {
	changed := map[string][][]string{}
	compare := func(name string, was, is any) {
		if !equality.Semantic.DeepEqual(was, is) {
			changed[name] = [][]string{strings.Split(name, ".")}
		}
	}
	was, is := &before.Spec, &after.Spec
	oldValues, newValues := ptr.Deref(was.Values, appsv1alpha1.ValuesSpec{}), ptr.Deref(is.Values, appsv1alpha1.ValuesSpec{})
	compare("spec.appRef.catalogId", was.AppRef.CatalogID, is.AppRef.CatalogID)
	compare("spec.chart.url", was.Chart.URL, is.Chart.URL)
	compare("spec.chart.version", was.Chart.Version, is.Chart.Version)
	compare("spec.chart.secretRef", was.Chart.SecretRef, is.Chart.SecretRef)
	compare("spec.chart.certSecretRef", was.Chart.CertSecretRef, is.Chart.CertSecretRef)
	compare("spec.values.secretRef", oldValues.SecretRef, newValues.SecretRef)
	compare("spec.values.configMapRef", oldValues.ConfigMapRef, newValues.ConfigMapRef)
	compare("spec.secretValues", was.SecretValues, is.SecretValues)
	compare("spec.integrations", was.Integrations, is.Integrations)
	for _, edit := range undoEdits(inlineValues(before), inlineValues(after)) {
		changed["spec.values.inline"] = append(changed["spec.values.inline"], append([]string{"spec", "values", "inline"}, edit.Path...))
	}
	var warnings []string
	for _, entry := range managed {
		owned := policy.GitOpsFields(entry)
		for name, paths := range changed {
			if slices.ContainsFunc(paths, func(path []string) bool { return policy.OwnsField(owned, path) }) {
				warnings = append(warnings, fmt.Sprintf(
					"%s of ApplicationInstance %s is managed by %s, which will revert this upgrade; make the change in Git instead",
					name, before.Name, entry.Manager))
			}
		}
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}
