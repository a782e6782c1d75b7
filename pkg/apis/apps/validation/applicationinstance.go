// Package validation holds the rules that one object of apps.vworkspace.io must satisfy by itself.
package validation

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	maxReleaseName    = 53
	maxReleaseTimeout = time.Hour
	recreate          = "delete the instance and create it again"
)

var specPath = field.NewPath("spec")

// ValidateApplicationInstance checks an instance whose defaults are set.
func ValidateApplicationInstance(instance *appsv1alpha1.ApplicationInstance) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&instance.ObjectMeta, true, instanceName, field.NewPath("metadata"))
	return append(errs, validateSpec(instance)...)
}

// ValidateApplicationInstanceUpdate checks a change to an instance.
func ValidateApplicationInstanceUpdate(instance, old *appsv1alpha1.ApplicationInstance) field.ErrorList {
	spec, was := &instance.Spec, &old.Spec
	// A stored spec stays acceptable, or a stricter release could trap its finalizer.
	if equality.Semantic.DeepEqual(spec, was) {
		return nil
	}
	// Nor may such a spec keep anyone from deleting the instance, or from keeping its data.
	rest := *spec
	rest.DeletionPolicy, rest.DeletionProtection = was.DeletionPolicy, was.DeletionProtection
	if equality.Semantic.DeepEqual(&rest, was) {
		return validateDeletionPolicy(spec.DeletionPolicy)
	}
	errs := append(validateSpec(instance), validateRestoreFromUpdate(instance, old)...)
	errs = append(errs, fieldcheck.Immutable(spec.Mode, was.Mode, specPath.Child("mode"), recreate)...)
	if spec.Chart != nil && was.Chart != nil {
		errs = append(errs, fieldcheck.Immutable(spec.Chart.Name, was.Chart.Name, specPath.Child("chart", "name"),
			"Flux would uninstall the release, so "+recreate)...)
	}
	release, oldRelease := ptr.Deref(spec.Release, appsv1alpha1.ReleaseSpec{}), ptr.Deref(was.Release, appsv1alpha1.ReleaseSpec{})
	errs = append(errs, fieldcheck.Immutable(release.Name, oldRelease.Name, specPath.Child("release", "name"), recreate)...)
	return append(errs, fieldcheck.Immutable(release.Namespace, oldRelease.Namespace, specPath.Child("release", "namespace"), recreate)...)
}

// ValidateApplicationInstanceStatus checks an instance's status.
func ValidateApplicationInstanceStatus(instance *appsv1alpha1.ApplicationInstance) field.ErrorList {
	path := field.NewPath("status")
	errs := apivalidation.ValidateNonnegativeField(instance.Status.ObservedGeneration, path.Child("observedGeneration"))
	if health := instance.Status.Health; health != "" {
		errs = append(errs, fieldcheck.Enum(health, path.Child("health"), appsv1alpha1.HealthHealthy, appsv1alpha1.HealthProgressing,
			appsv1alpha1.HealthDegraded, appsv1alpha1.HealthDown, appsv1alpha1.HealthStopped, appsv1alpha1.HealthUnknown)...)
	}
	if pod := instance.Status.FailedPod; pod != nil {
		errs = append(errs, apivalidation.ValidateNonnegativeField(int64(pod.Revision), path.Child("failedPod", "revision"))...)
	}
	errs = append(errs, validateRestoreStatus(instance.Status.Restore, path.Child("restore"))...)
	errs = append(errs, validateRevisions(instance.Status.Revisions, path.Child("revisions"))...)
	errs = append(errs, validateHeldEdit(instance, path.Child("heldEdit"))...)
	return append(errs, metavalidation.ValidateConditions(instance.Status.Conditions, path.Child("conditions"))...)
}

func instanceName(name string, prefix bool) []string {
	messages := apivalidation.NameIsDNSSubdomain(name, prefix)
	if !prefix && len(name) > utilvalidation.DNS1123LabelMaxLength {
		messages = append(messages, "must be no more than 63 characters, because it becomes a label's value")
	}
	return messages
}

func validateSpec(instance *appsv1alpha1.ApplicationInstance) field.ErrorList {
	spec := &instance.Spec
	errs := validateCatalogID(spec.AppRef.CatalogID, specPath.Child("appRef", "catalogId"))
	errs = append(errs, fieldcheck.Enum(spec.Mode, specPath.Child("mode"), appsv1alpha1.ModeManaged, appsv1alpha1.ModePlaceholder)...)
	errs = append(errs, validateDeletionPolicy(spec.DeletionPolicy)...)
	if spec.Integrations != nil {
		errs = append(errs, validateIngress(spec.Integrations.Ingress, specPath.Child("integrations", "ingress", "host"))...)
	}
	if spec.Mode != appsv1alpha1.ModePlaceholder {
		errs = append(errs, validateChart(spec.Chart, specPath.Child("chart"))...)
		errs = append(errs, validateRelease(spec.Release, instance.Namespace, specPath.Child("release"))...)
		errs = append(errs, validateRestoreFrom(spec.RestoreFrom)...)
		errs = append(errs, validateSecretValues(spec.SecretValues, specPath.Child("secretValues"))...)
		errs = append(errs, validateUpgradePolicy(spec.UpgradePolicy, specPath.Child("upgradePolicy"))...)
		return append(errs, validateValues(spec.Values, specPath.Child("values"))...)
	}
	return append(errs, validatePlaceholder(instance)...)
}

func validateDeletionPolicy(policy appsv1alpha1.DeletionPolicy) field.ErrorList {
	return fieldcheck.Enum(policy, specPath.Child("deletionPolicy"),
		appsv1alpha1.DeletionPolicyDelete, appsv1alpha1.DeletionPolicyKeepData, appsv1alpha1.DeletionPolicyOrphan)
}

func validatePlaceholder(instance *appsv1alpha1.ApplicationInstance) field.ErrorList {
	spec := &instance.Spec
	var errs field.ErrorList
	forbid := func(isSet bool, path *field.Path) {
		if isSet {
			errs = append(errs, field.Forbidden(path, "a placeholder installs nothing; remove this field, or use mode managed"))
		}
	}
	forbid(spec.Chart != nil, specPath.Child("chart"))
	forbid(spec.Values != nil, specPath.Child("values"))
	forbid(len(spec.SecretValues) > 0, specPath.Child("secretValues"))
	forbid(spec.UpgradePolicy != nil, specPath.Child("upgradePolicy"))
	forbid(spec.RestoreFrom != nil, restoreFromPath)
	forbid(spec.Stopped, specPath.Child("stopped"))
	if spec.Release != nil {
		forbid(spec.Release.Wait != nil, specPath.Child("release", "wait"))
		forbid(spec.Release.SkipCRDs, specPath.Child("release", "skipCRDs"))
		errs = append(errs, validateRelease(spec.Release, instance.Namespace, specPath.Child("release"))...)
	}
	return errs
}

func validateCatalogID(id string, path *field.Path) field.ErrorList {
	if strings.TrimSpace(id) == "" {
		return field.ErrorList{field.Required(path, "the application's name in the catalog, such as nextcloud")}
	}
	return fieldcheck.Text(id, path, utilvalidation.DNS1123SubdomainMaxLength)
}

func validateRelease(release *appsv1alpha1.ReleaseSpec, namespace string, path *field.Path) field.ErrorList {
	if release == nil {
		return field.ErrorList{field.Required(path, "the Helm release's name and namespace")}
	}
	errs := fieldcheck.Name(release.Name, path.Child("name"), utilvalidation.IsDNS1123Subdomain, "the Helm release's name")
	if len(release.Name) > maxReleaseName {
		errs = append(errs, field.Invalid(path.Child("name"), release.Name, "must be no more than 53 characters, as Helm requires"))
	}
	if sameNamespace := fmt.Sprintf("must equal metadata.namespace, %q", namespace); release.Namespace == "" {
		errs = append(errs, field.Required(path.Child("namespace"), sameNamespace))
	} else if release.Namespace != namespace {
		errs = append(errs, field.Invalid(path.Child("namespace"), release.Namespace, sameNamespace))
	}
	errs = append(errs, fieldcheck.Duration(release.Timeout, path.Child("timeout"), maxReleaseTimeout)...)
	return append(errs, fieldcheck.Enum(release.DriftDetection, path.Child("driftDetection"),
		appsv1alpha1.DriftDetectionWarn, appsv1alpha1.DriftDetectionCorrect, appsv1alpha1.DriftDetectionDisabled)...)
}

func validateIngress(ingress *appsv1alpha1.IngressIntegration, hostPath *field.Path) field.ErrorList {
	if ingress == nil || !ingress.Enabled && ingress.Host == "" {
		return nil
	}
	rule := utilvalidation.IsDNS1123Subdomain
	if strings.HasPrefix(ingress.Host, "*") {
		rule = utilvalidation.IsWildcardDNS1123Subdomain
	}
	return fieldcheck.Name(ingress.Host, hostPath, rule, "the DNS name to serve, when the ingress is enabled")
}
