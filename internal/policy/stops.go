package policy

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// StepAwaitRelease is the step that ends each leg of an Upgrade.
const StepAwaitRelease = "AwaitingRelease"

// StopSeparator stands between a step's name and the stop that its leg leads to, as in AwaitingRelease@1.1.0.
const StopSeparator = "@"

// FailedVersionsAnnotation lists, on an instance, the newer chart versions that an Upgrade has failed to deploy.
// It outlasts their place in status.revisions.
const FailedVersionsAnnotation = "apps.vworkspace.io/failed-versions"

const maxFailedVersions = 20

// TimeoutStart returns the time from which a running Operation's timeout counts. It begins anew at each stop of an Upgrade.
func TimeoutStart(operation *opsv1alpha1.Operation) *metav1.Time {
	start := operation.Status.StartedAt
	for _, step := range operation.Status.Steps {
		if strings.HasPrefix(step.Name, StepAwaitRelease+StopSeparator) && step.State == opsv1alpha1.StepSucceeded && step.FinishedAt != nil {
			start = step.FinishedAt
		}
	}
	return start
}

// StopViolation says why an Upgrade from a version may not pass through one of its stops, or nothing. An instance that is
// outside an entry's minimum or allowed versions may pass through others that are, or it could never get inside.
func (p Instances) StopViolation(instance *appsv1alpha1.ApplicationInstance, from string, stops []string) string {
	current, err := chartref.ParseVersion(from)
	if err != nil {
		return ""
	}
	for _, entry := range p.binding(instance) {
		rules := *entry.Spec.Versions
		limits := appsv1alpha1.VersionRules{Minimum: rules.Minimum, Allowed: rules.Allowed}
		if versionProblem(&limits, current) != "" {
			rules.Minimum, rules.Allowed = "", nil
		}
		for _, stop := range stops {
			if version, err := chartref.ParseVersion(stop); err == nil {
				if problem := versionProblem(&rules, version); problem != "" {
					return fmt.Sprintf("the upgrade may not skip version %s, which %s in CatalogEntry %q; "+
						"an administrator must allow that stop, or name another", stop, problem, entry.Name)
				}
			}
		}
	}
	return ""
}

// HasEverFailed is HasFailed, and also knows the failures that status.revisions no longer lists.
func HasEverFailed(instance *appsv1alpha1.ApplicationInstance, version string) bool {
	isIt := func(failed string) bool { return sameVersion(failed, version) }
	return HasFailed(instance, version) || slices.ContainsFunc(Listed(instance, FailedVersionsAnnotation), isIt)
}

// WithFailedVersion returns the value of an instance's FailedVersionsAnnotation once another version has failed.
func WithFailedVersion(instance *appsv1alpha1.ApplicationInstance, version string) string {
	others := slices.DeleteFunc(Listed(instance, FailedVersionsAnnotation), func(failed string) bool { return sameVersion(failed, version) })
	return strings.Join(append(others[max(0, len(others)+1-maxFailedVersions):], version), ",")
}
