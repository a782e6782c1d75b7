package validation

import (
	"strings"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	maxVersionRules    = 256
	maxDeprecationText = 1024
	// An Operation keeps the hooks that it runs in its status, and a command travels in a URL.
	maxHooks         = 8
	maxCommandBytes  = 4096
	maxSelectorBytes = 1024
	maxHookTimeout   = 2 * time.Hour
)

// ValidateCatalogEntry checks a catalog entry.
func ValidateCatalogEntry(entry *appsv1alpha1.CatalogEntry) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&entry.ObjectMeta, false, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	errs = append(errs, validateCatalogChart(&entry.Spec, specPath.Child("chart"))...)
	if values := entry.Spec.Values; values != nil {
		errs = append(errs, freeform.Validate(values.Defaults, freeform.MaxFragmentBytes, specPath.Child("values", "defaults"))...)
		errs = append(errs, freeform.Validate(values.Enforced, freeform.MaxFragmentBytes, specPath.Child("values", "enforced"))...)
	}
	errs = append(errs, validateInstall(entry.Spec.Install, specPath.Child("install"))...)
	if rules := entry.Spec.Versions; rules != nil {
		path := specPath.Child("versions")
		errs = append(errs, fieldcheck.Each(rules.Allowed, path.Child("allowed"), maxVersionRules, validateRange)...)
		errs = append(errs, fieldcheck.Each(rules.Forbidden, path.Child("forbidden"), maxVersionRules, validateRange)...)
		errs = append(errs, fieldcheck.Each(rules.Deprecated, path.Child("deprecated"), maxVersionRules, validateRange)...)
		errs = append(errs, fieldcheck.Each(rules.Stops, path.Child("stops"), maxVersionRules, validateVersion)...)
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
	if hooks := entry.Spec.Hooks; hooks != nil {
		path := specPath.Child("hooks")
		errs = append(errs, validateHooks(hooks.BeforeBackup, path.Child("beforeBackup"))...)
		errs = append(errs, validateHooks(hooks.AfterBackup, path.Child("afterBackup"))...)
		errs = append(errs, validateHooks(hooks.AfterRestore, path.Child("afterRestore"))...)
		errs = append(errs, validateHooks(hooks.Verify, path.Child("verify"))...)
	}
	return errs
}

func validateCatalogChart(spec *appsv1alpha1.CatalogEntrySpec, path *field.Path) field.ErrorList {
	chart := spec.Chart
	switch {
	case chart != nil:
	case spec.Hooks != nil:
		return field.ErrorList{field.Required(path, "hooks run in the Pods of one chart, so name it")}
	case spec.Values != nil && spec.Values.Enforced != nil:
		return field.ErrorList{field.Required(path, "spec.values.enforced binds one chart under any catalogId, so name it")}
	case spec.Install != nil:
		return field.ErrorList{field.Required(path, "spec.install describes an instance of one chart, so name it")}
	default:
		return nil
	}
	errs := validateChartURL(&appsv1alpha1.ChartSpec{SourceType: chart.SourceType, URL: chart.URL}, path.Child("url"))
	errs = append(errs, validateChartName(chart.Name, path.Child("name"))...)
	if chart.SourceType != "" {
		errs = append(errs, fieldcheck.Enum(chart.SourceType, path.Child("sourceType"),
			appsv1alpha1.ChartSourceOCI, appsv1alpha1.ChartSourceHelm)...)
	}
	errs = append(errs, validateCatalogSecret(chart.SecretRef, path.Child("secretRef"))...)
	return append(errs, validateCatalogSecret(chart.CertSecretRef, path.Child("certSecretRef"))...)
}

func validateCatalogSecret(ref *appsv1alpha1.SecretReference, path *field.Path) field.ErrorList {
	if ref == nil {
		return nil
	}
	return fieldcheck.Name(ref.Name, path.Child("name"), validation.IsDNS1123Subdomain, "the name of a Secret in the controller's namespace")
}

func validateHooks(hooks []appsv1alpha1.Hook, path *field.Path) field.ErrorList {
	names := sets.New[string]()
	return fieldcheck.Each(hooks, path, maxHooks, func(hook appsv1alpha1.Hook, path *field.Path) field.ErrorList {
		errs := fieldcheck.Name(hook.Name, path.Child("name"), validation.IsDNS1123Label, "a name for messages, such as maintenance-on")
		if names.Has(hook.Name) {
			errs = append(errs, field.Duplicate(path.Child("name"), hook.Name))
		}
		names.Insert(hook.Name)
		if hook.Container != "" {
			errs = append(errs, fieldcheck.Name(hook.Container, path.Child("container"), validation.IsDNS1123Label, "")...)
		}
		errs = append(errs, validatePodSelector(hook.PodSelector, path.Child("podSelector"))...)
		errs = append(errs, validateCommand(hook.Command, path.Child("command"))...)
		return append(errs, fieldcheck.Duration(hook.Timeout, path.Child("timeout"), maxHookTimeout)...)
	})
}

func validatePodSelector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	if selector.Size() > maxSelectorBytes {
		return field.ErrorList{field.TooLong(path, nil, maxSelectorBytes)}
	}
	return metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)
}

func validateCommand(command []string, path *field.Path) field.ErrorList {
	switch whole := strings.Join(command, " "); {
	case len(command) == 0 || command[0] == "":
		return field.ErrorList{field.Required(path, "the program and its arguments, such as [php, occ, status]")}
	case len(whole) > maxCommandBytes:
		return field.ErrorList{field.TooLong(path, nil, maxCommandBytes)}
	case strings.ContainsRune(whole, 0):
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, "must not hold a NUL character, which no program can be given")}
	}
	return nil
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
