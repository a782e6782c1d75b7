package policy

import (
	"slices"

	"github.com/Masterminds/semver/v3"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// AvailableVersion returns the newest version that the catalog lists and allows, if that is newer than
// the one that Flux is given. A pre-release counts only for an instance that has one.
func (p Instances) AvailableVersion(instance *appsv1alpha1.ApplicationInstance) string {
	released := Released(instance)
	if released.Spec.Chart == nil {
		return ""
	}
	newest, err := chartref.ParseVersion(released.Spec.Chart.Version)
	if err != nil {
		return ""
	}
	takesPreReleases := newest.Prerelease() != ""
	binding, available := p.binding(released), ""
	for _, entry := range p.pinning(released.Spec.Chart) {
		for _, listed := range entry.Status.Versions {
			version, err := chartref.ParseVersion(listed.Version)
			if err != nil || !version.GreaterThan(newest) || version.Prerelease() != "" && !takesPreReleases {
				continue
			}
			refuses := func(entry *appsv1alpha1.CatalogEntry) bool { return versionProblem(entry.Spec.Versions, version) != "" }
			if !slices.ContainsFunc(binding, refuses) {
				newest, available = version, listed.Version
			}
		}
	}
	return available
}

// Stops returns the stops that bind an instance and lie strictly between two versions, the lowest first.
// Each is spelled as the repository has it, where that is known. A downgrade has none.
func (p Instances) Stops(instance *appsv1alpha1.ApplicationInstance, from, to string) []string {
	low, lowErr := chartref.ParseVersion(from)
	high, highErr := chartref.ParseVersion(to)
	if lowErr != nil || highErr != nil || instance.Spec.Chart == nil {
		return nil
	}
	type stop struct {
		version *semver.Version
		text    string
	}
	var between []stop
	for _, entry := range p.binding(instance) {
		for _, text := range entry.Spec.Versions.Stops {
			version, err := chartref.ParseVersion(text)
			if err == nil && version.GreaterThan(low) && version.LessThan(high) {
				between = append(between, stop{version, text})
			}
		}
	}
	slices.SortStableFunc(between, func(a, b stop) int { return a.version.Compare(b.version) })
	var stops []string
	for _, stop := range slices.CompactFunc(between, func(a, b stop) bool { return a.version.Equal(b.version) }) {
		stops = append(stops, p.asListed(instance.Spec.Chart, stop.text))
	}
	return stops
}

// asListed matters for a registry, in which 1.2.3 and v1.2.3 are different tags.
func (p Instances) asListed(chart *appsv1alpha1.ChartSpec, version string) string {
	spelling := version
	for _, entry := range p.pinning(chart) {
		for _, listed := range entry.Status.Versions {
			if listed.Version == version {
				return version
			}
			if spelling == version && sameVersion(listed.Version, version) {
				spelling = listed.Version
			}
		}
	}
	return spelling
}

// HasFailed reports whether the last attempt to deploy a version on an instance has failed.
func HasFailed(instance *appsv1alpha1.ApplicationInstance, version string) bool {
	for _, revision := range slices.Backward(instance.Status.Revisions) {
		hasEnded := revision.Outcome == appsv1alpha1.RevisionFailed || revision.Outcome == appsv1alpha1.RevisionDeployed
		if hasEnded && sameVersion(revision.Version, version) {
			return revision.Outcome == appsv1alpha1.RevisionFailed
		}
	}
	return false
}

// DataVersion returns the chart version that has written an instance's data: the deployed one, or
// else the one that Helm may be installing. It is empty if every attempt to install has failed.
func DataVersion(instance *appsv1alpha1.ApplicationInstance) string {
	released := Released(instance)
	status := &released.Status
	if status.DeployedVersion != "" || released.Spec.Chart == nil {
		return status.DeployedVersion
	}
	for _, revision := range status.Revisions {
		if revision.Outcome != appsv1alpha1.RevisionFailed {
			return revision.Version
		}
	}
	if len(status.Revisions) > 0 || meta.IsStatusConditionFalse(status.Conditions, appsv1alpha1.ConditionReady) {
		return ""
	}
	return released.Spec.Chart.Version
}

func sameVersion(a, b string) bool {
	first, firstErr := chartref.ParseVersion(a)
	second, secondErr := chartref.ParseVersion(b)
	return firstErr == nil && secondErr == nil && first.Equal(second)
}
