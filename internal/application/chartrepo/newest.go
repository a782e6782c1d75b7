package chartrepo

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/chartref"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/oneline"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// maxPreReleases keeps nightly builds from crowding out the releases.
const maxPreReleases = 100

// newest keeps the newest of any number of versions, in bounded memory.
type newest struct {
	versions []parsedVersion
}

type parsedVersion struct {
	appsv1alpha1.ChartVersion
	parsed *semver.Version
}

// add ignores what no instance could name, such as the tag latest or a signature's.
func (n *newest) add(version appsv1alpha1.ChartVersion) {
	parsed, err := chartref.ParseVersion(version.Version)
	if err != nil {
		return
	}
	version.AppVersion = printable(version.AppVersion)
	if n.versions = append(n.versions, parsedVersion{version, parsed}); len(n.versions) >= 4*chartref.MaxListedVersions {
		n.trim()
	}
}

func (n *newest) trim() {
	slices.SortStableFunc(n.versions, func(a, b parsedVersion) int {
		return cmp.Or(b.parsed.Compare(a.parsed), strings.Compare(a.Version, b.Version))
	})
	n.versions = slices.CompactFunc(n.versions, func(a, b parsedVersion) bool { return a.Version == b.Version })
	kept, preReleases := n.versions[:0], 0
	for _, version := range n.versions {
		isPreRelease := version.parsed.Prerelease() != ""
		if isPreRelease {
			preReleases++
		}
		if len(kept) < chartref.MaxListedVersions && (!isPreRelease || preReleases <= maxPreReleases) {
			kept = append(kept, version)
		}
	}
	n.versions = kept
}

func (n *newest) result() []appsv1alpha1.ChartVersion {
	n.trim()
	var versions []appsv1alpha1.ChartVersion
	for _, version := range n.versions {
		versions = append(versions, version.ChartVersion)
	}
	return versions
}

func printable(appVersion string) string {
	return oneline.Of(appVersion, chartref.MaxAppVersionLength)
}
