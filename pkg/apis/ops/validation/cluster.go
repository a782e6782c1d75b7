package validation

import (
	"slices"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/fieldcheck"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	maxListLength        = 256
	maxManagedNamespaces = 10000
	maxRetention         = 10 * 365 * 24 * time.Hour
)

// ValidateCluster checks a Cluster's metadata and spec.
func ValidateCluster(cluster *opsv1alpha1.Cluster) field.ErrorList {
	errs := apivalidation.ValidateObjectMeta(&cluster.ObjectMeta, false, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	spec := &cluster.Spec
	if spec.ClusterID != "" {
		errs = append(errs, fieldcheck.Name(spec.ClusterID, specPath.Child("clusterId"), utilvalidation.IsValidLabelValue, "")...)
	}
	if sources := spec.ChartSources; sources != nil {
		path := specPath.Child("chartSources")
		errs = append(errs, fieldcheck.Each(sources.Allowed, path.Child("allowed"), maxListLength, fieldcheck.URL)...)
		errs = append(errs, fieldcheck.Each(sources.Deprecated, path.Child("deprecated"), maxListLength, fieldcheck.URL)...)
		errs = append(errs, fieldcheck.Each(sources.Insecure, path.Child("insecure"), maxListLength, fieldcheck.URL)...)
	}
	errs = append(errs, fieldcheck.Enum(spec.InlineSecrets, specPath.Child("inlineSecrets"), opsv1alpha1.InlineSecretsWarn, opsv1alpha1.InlineSecretsReject)...)
	unique := uniqueNames()
	return append(errs, fieldcheck.Each(spec.NamespacePolicies, specPath.Child("namespacePolicies"), maxListLength,
		func(p opsv1alpha1.NamespacePolicy, path *field.Path) field.ErrorList {
			return append(unique(p.Name, path.Child("name")), validatePolicy(p, path)...)
		})...)
}

// ValidateClusterStatus checks a Cluster's status.
func ValidateClusterStatus(cluster *opsv1alpha1.Cluster) field.ErrorList {
	path := field.NewPath("status")
	errs := metavalidation.ValidateConditions(cluster.Status.Conditions, path.Child("conditions"))
	uniqueEngine, uniqueNamespace := uniqueNames(), uniqueNames()
	errs = append(errs, fieldcheck.Each(cluster.Status.Engines, path.Child("engines"), maxListLength,
		func(engine opsv1alpha1.EngineStatus, path *field.Path) field.ErrorList {
			return append(uniqueEngine(string(engine.Name), path.Child("name")), fieldcheck.Enum(engine.Name, path.Child("name"), operationEngines...)...)
		})...)
	return append(errs, fieldcheck.Each(cluster.Status.ManagedNamespaces, path.Child("managedNamespaces"), maxManagedNamespaces,
		func(entry opsv1alpha1.ManagedNamespace, path *field.Path) field.ErrorList {
			return slices.Concat(
				uniqueNamespace(entry.Name, path.Child("name")),
				fieldcheck.Name(entry.Name, path.Child("name"), utilvalidation.IsDNS1123Label, "the namespace's name"),
				validateTemplateList(entry.AllowedOperationTemplates, path.Child("allowedOperationTemplates")))
		})...)
}

func validatePolicy(p opsv1alpha1.NamespacePolicy, path *field.Path) field.ErrorList {
	return slices.Concat(
		fieldcheck.Name(p.Name, path.Child("name"), utilvalidation.IsValidLabelValue, "a name for refusals to quote"),
		metavalidation.ValidateLabelSelector(p.NamespaceSelector, metavalidation.LabelSelectorValidationOptions{}, path.Child("namespaceSelector")),
		validateTemplateList(p.AllowedOperationTemplates, path.Child("allowedOperationTemplates")),
		validateTemplateList(p.RequireApproval, path.Child("requireApproval")),
		fieldcheck.Each(p.MaintenanceWindows, path.Child("maintenanceWindows"), maxListLength, validateWindow),
		fieldcheck.Duration(p.RetainVolumesFor, path.Child("retainVolumesFor"), maxRetention),
		fieldcheck.Duration(p.RecoveryPointObjective, path.Child("recoveryPointObjective"), maxRetention),
		validateLimits(p.Limits, path.Child("limits")),
		validateHistory(p.History, path.Child("history")))
}

func validateTemplateList(names []string, path *field.Path) field.ErrorList {
	return fieldcheck.Each(names, path, maxListLength, func(name string, path *field.Path) field.ErrorList {
		if name == "*" {
			return nil
		}
		return validateTemplateName(name, path)
	})
}

func validateWindow(window opsv1alpha1.MaintenanceWindow, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		fieldcheck.Cron(window.Schedule, path.Child("schedule")),
		fieldcheck.TimeZone(window.TimeZone, path.Child("timeZone")),
		fieldcheck.Duration(window.Duration, path.Child("duration"), maxTimeout),
		fieldcheck.Each(window.Types, path.Child("types"), maxListLength, validateType))
	if window.Duration == "" {
		errs = append(errs, field.Required(path.Child("duration"), "how long the window stays open, such as 4h"))
	}
	return errs
}

// uniqueNames returns a check that refuses a name which it has seen before.
func uniqueNames() func(string, *field.Path) field.ErrorList {
	seen := sets.New[string]()
	return func(name string, path *field.Path) field.ErrorList {
		if seen.Has(name) {
			return field.ErrorList{field.Duplicate(path, name)}
		}
		seen.Insert(name)
		return nil
	}
}
