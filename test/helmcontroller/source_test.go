package main

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
)

func TestStampVersion(t *testing.T) {
	const sum = "sha256:0123456789abcdef"
	for _, tc := range []struct {
		name, chart, revision   string
		version, digest, errMsg string
	}{
		{"semver tag", "1.2.3", "1.2.3@" + sum, "1.2.3+0123456789ab", sum, ""},
		{"build metadata is replaced", "1.2.3+b", "1.2.3_b@" + sum, "1.2.3+0123456789ab", sum, ""},
		{"other tag", "1.2.3", "latest@" + sum, "1.2.3+0123456789ab", "latest@" + sum, ""},
		{"digest alone", "1.2.3", sum, "1.2.3+0123456789ab", sum, ""},
		{"tag of another version", "1.2.3", "2.0.0@" + sum, "1.2.3", "", "artifact revision 2.0.0 does not match chart version 1.2.3"},
		{"short digest", "1.2.3", "sha256:01", "1.2.3", "", "invalid artifact revision sha256:01"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			chart := &chartv2.Metadata{Version: tc.chart}
			src := &sourcev1.OCIRepository{Status: sourcev1.OCIRepositoryStatus{Artifact: &meta.Artifact{Revision: tc.revision}}}
			digest, err := stampVersion(chart, src)
			var errMsg string
			if err != nil {
				errMsg = err.Error()
			}
			if chart.Version != tc.version || digest != tc.digest || errMsg != tc.errMsg {
				t.Errorf("got %q, %q, %q; want %q, %q, %q", chart.Version, digest, errMsg, tc.version, tc.digest, tc.errMsg)
			}
		})
	}
}
