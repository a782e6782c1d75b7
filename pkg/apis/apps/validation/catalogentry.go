package validation

import (
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	maxVersionRules    = 256
	maxDeprecationText = 1024
)

// ValidateCatalogEntry checks a catalog entry.
func ValidateCatalogEntry(entry *appsv1alpha1.CatalogEntry) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&entry.ObjectMeta, false, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	if chart := entry.Spec.Chart; chart != nil {
		errs = append(errs, fieldcheck.URL(chart.URL, specPath.Child("chart", "url"))...)
		errs = append(errs, validateChartName(chart.Name, specPath.Child("chart", "name"))...)
	}
	if rules := entry.Spec.Versions; rules != nil {
		path := specPath.Child("versions")
		errs = append(errs, fieldcheck.Each(rules.Allowed, path.Child("allowed"), maxVersionRules, validateRange)...)
		errs = append(errs, fieldcheck.Each(rules.Forbidden, path.Child("forbidden"), maxVersionRules, validateRange)...)
		errs = append(errs, fieldcheck.Each(rules.Deprecated, path.Child("deprecated"), maxVersionRules, validateRange)...)
		if rules.Minimum != "" {
			errs = append(errs, validateVersion(rules.Minimum, path.Child("minimum"))...)
		}
	}
	if integrations := entry.Spec.Integrations; integrations != nil {
		path := specPath.Child("integrations")
		errs = append(errs, validateFragment(integrations.Ingress, path.Child("ingress"))...)
		errs = append(errs, validateFragment(integrations.CertManager, path.Child("certManager"))...)
		errs = append(errs, validateFragment(integrations.ExternalSecrets, path.Child("externalSecrets"))...)
	}
	return errs
}

func validateRange(rule string, path *field.Path) field.ErrorList {
	if _, err := chartref.ParseRange(rule); err != nil {
		return field.ErrorList{field.Invalid(path, rule, err.Error())}
	}
	return nil
}

func validateFragment(fragment *appsv1alpha1.IntegrationFragment, path *field.Path) field.ErrorList {
	if fragment == nil {
		return nil
	}
	errs := freeform.Validate(fragment.Values, freeform.MaxFragmentBytes, path.Child("values"))
	return append(errs, fieldcheck.Text(fragment.Deprecated, path.Child("deprecated"), maxDeprecationText)...)
}
