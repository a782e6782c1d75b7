package flux

import (
	"regexp"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
)

// digestSuffix is the build metadata that Flux gives a chart from an OCIRepository.
var digestSuffix = regexp.MustCompile(`\+[0-9a-f]{12}$`)

// RunningVersion returns the chart version of the newest revision that is deployed.
func RunningVersion(release *helmv2.HelmRelease) string {
	for _, snapshot := range release.Status.History {
		if snapshot.Status == statusDeployed {
			return digestSuffix.ReplaceAllString(snapshot.ChartVersion, "")
		}
	}
	return ""
}

// SameVersion reports whether a running version can be the written one, whose
// leading v and build metadata Flux may have dropped.
func SameVersion(running, written string) bool {
	running, written = strings.TrimPrefix(running, "v"), strings.TrimPrefix(written, "v")
	core, _, _ := strings.Cut(written, "+")
	return running == written || running == core
}
