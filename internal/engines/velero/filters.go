package velero

import (
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// filters is the parameters that choose resources.
type filters struct {
	Included []string `json:"includedResources"`
	Excluded []string `json:"excludedResources"`
}

// The patterns keep globs out. Velero stops reading a list at a malformed one,
// which would switch off the exclusions that we add.
const filtersSchema = `
  includedResources:
    type: array
    description: The only resources to take, such as configmaps or deployments.apps. By default, all.
    maxItems: 100
    items:
      type: string
      maxLength: 253
      pattern: '^(\*|[A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?)$'
  excludedResources:
    type: array
    description: Resources to leave out.
    maxItems: 100
    items:
      type: string
      maxLength: 253
      pattern: '^[A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?$'`

const operationsResource = "operations." + opsv1alpha1.GroupName

// unrestorable is what a Restore never brings back: what an administrator may have taken
// away since, and what would run again or change a release. Velero resolves every short
// name before it compares, and an exclusion beats an inclusion.
var unrestorable = []string{
	"*.rbac.authorization.k8s.io", "*.authorization.openshift.io",
	"resourcequotas", "limitranges", "*networkpolicies.*",
	"*.toolkit.fluxcd.io", "*.fluxcd.controlplane.io", "*.vworkspace.io",
	"workflows.argoproj.io",
	// Velero would bring back a Pod's class, for the whole cluster.
	"priorityclasses.scheduling.k8s.io",
}

// The names by which Velero knows a resource.
var (
	claimNames  = []string{"persistentvolumeclaims", "persistentvolumeclaim", "pvc"}
	podNames    = []string{"pods", "pod", "po"}
	secretNames = []string{secretsResource, "secret"}
)

func names(resource string, known []string) bool {
	return slices.Contains(known, strings.ToLower(resource))
}

// neverRestored spots the usual spellings, to refuse them early. It is not the guard.
func neverRestored(resource string) bool {
	short := []string{"roles", "rolebindings", "networkpolicies", "helmreleases", "applicationinstances", "operations"}
	return names(resource, short) || slices.ContainsFunc(unrestorable, func(glob string) bool {
		matched, err := path.Match(glob, strings.ToLower(resource))
		return err == nil && matched
	})
}

func (f filters) validate() field.ErrorList {
	var errs field.ErrorList
	for i, resource := range f.Included {
		path := engines.ParametersPath("includedResources").Index(i)
		switch {
		case resource == "*" && len(f.Included) > 1:
			errs = append(errs, field.Invalid(path, resource, "must be the only entry"))
		case slices.Contains(f.Excluded, resource):
			errs = append(errs, field.Invalid(path, resource, "is in excludedResources too"))
		case resource == operationsResource:
			errs = append(errs, field.Invalid(path, resource, "a restored Operation would run again, so none is backed up"))
		}
	}
	return errs
}

// keepsClaims reports whether PersistentVolumeClaims pass the filters.
func (f filters) keepsClaims() bool {
	return f.keeps(claimNames)
}

// keeps reports whether the resource with these names passes the filters.
func (f filters) keeps(known []string) bool {
	isIt := func(resource string) bool { return names(resource, known) }
	included := len(f.Included) == 0 || slices.Contains(f.Included, "*") || slices.ContainsFunc(f.Included, isIt)
	return included && !slices.ContainsFunc(f.Excluded, isIt)
}

// notHelmHistory keeps out Helm's release Secrets. Old ones would confuse a live release, and block a new one.
var notHelmHistory = metav1.LabelSelectorRequirement{Key: "owner", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"helm"}}

func namespaceSelectors() []metav1.LabelSelector {
	return []metav1.LabelSelector{{MatchExpressions: []metav1.LabelSelectorRequirement{notHelmHistory}}}
}

// applicationSelectors match one application's objects. Flux labels neither Pods nor a
// StatefulSet's claims, and without the Pods a file-system restore moves no data.
// What no other label marks as the application's, a Backup with a record has labelled.
func applicationSelectors(instance *claims.InstanceRecord, isRecorded bool) []metav1.LabelSelector {
	selectors := []metav1.LabelSelector{{MatchLabels: map[string]string{appsv1alpha1.InstanceLabel: instance.Name}}}
	if instance.Release != "" {
		selectors = append(selectors, metav1.LabelSelector{MatchLabels: map[string]string{claims.ReleaseNameLabel: instance.Release}})
	}
	for _, workload := range instance.Workloads {
		selectors = append(selectors, workloadSelector(workload))
	}
	if isRecorded {
		selectors = append(selectors, memberSelector(instance.Name))
	}
	return selectors
}

// workloadSelector matches what a workload has made. A chart's own selector can be loose enough to match another release's objects.
func workloadSelector(workload claims.WorkloadRecord) metav1.LabelSelector {
	selector := workload.Selector.DeepCopy()
	selector.MatchExpressions = append(selector.MatchExpressions, notHelmHistory, lacksLabel(claims.ReleaseNameLabel))
	return *selector
}

func lacksLabel(key string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist}
}

// matchesAny reports whether one of the selectors matches an object.
func matchesAny(selectors []metav1.LabelSelector, object metav1.Object) bool {
	return slices.ContainsFunc(selectors, func(one metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(&one)
		return err == nil && selector.Matches(labels.Set(object.GetLabels()))
	})
}
