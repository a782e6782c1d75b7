package flux

import (
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAdviceNamesTheField(t *testing.T) {
	const (
		failed    = "Helm install failed for release team/web with chart demo@1.0.0+ec48c00b44eb: "
		limiter   = "client rate limiter Wait returned an error: context deadline exceeded"
		forbidden = `x is forbidden: User "u" cannot patch resource `
		crds      = forbidden + `"customresourcedefinitions" in API group "apiextensions.k8s.io" at the cluster scope`
	)
	for _, tc := range []struct {
		name, message, want, unwanted string
		change                        func(*Input)
	}{
		{name: "version in a label", message: `metadata.labels: Invalid value: "1.0.0+ec48c00b44eb": a valid label`, want: "spec.chart.trackDigest"},
		{name: "version cut short", message: `metadata.labels: Invalid value: "demo-1.0.0+ec4": a valid label`, want: "spec.chart.trackDigest"},
		{name: "version in a name", message: `metadata.name: Invalid value: "migrate-1.0.0_ec48c00b44eb": a lowercase`, want: "spec.chart.trackDigest"},
		{name: "another invalid label", message: `metadata.labels: Invalid value: "a b": a valid label`, unwanted: "trackDigest"},
		{name: "no digest", message: `Invalid value: "1.0.0+ec48c00b44eb"`, unwanted: "trackDigest",
			change: func(in *Input) { in.Instance.Spec.Chart.TrackDigest = new(false) }},
		{name: "claim without a Pod", message: "timeout waiting for: [PersistentVolumeClaim/team/cron status: 'InProgress']", want: "spec.release.wait"},
		{name: "failed Job", message: "failed early due to stalled resources: [Job/team/seed status: 'Failed']", want: "spec.release.wait"},
		{name: "Helm 3's wait", message: "context deadline exceeded", want: "spec.release.wait", unwanted: "deadline"},
		{name: "rate limiter", message: limiter, want: "spec.release.timeout", unwanted: "limiter"},
		{name: "hook", message: "failed pre-install: 1 error occurred:\n\t* timed out waiting for the condition", want: "raise spec.release.timeout", unwanted: "release.wait"},
		{name: "webhook", message: `failed calling webhook "a": Post "https://a": context deadline exceeded`, unwanted: "spec.release"},
		{name: "crds folder", message: "failed to apply CustomResourceDefinitions: " + crds, want: "spec.release.skipCRDs", unwanted: "clusterrolebinding"},
		{name: "CRD in a template", message: crds, want: "chart's own value", unwanted: "skipCRDs"},
		{name: "ClusterRole", message: forbidden + `"clusterroles" in API group "rbac.authorization.k8s.io" at the cluster scope`,
			want: "rbac.namespaced=true or rbac.create=false. Failing that, an administrator can give the account a ClusterRoleBinding, but everyone"},
		{name: "key twice", message: `error while running post render on manifests: mapping key "app" already defined`, want: "nor a key twice"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			in := sampleInput()
			if tc.change != nil {
				tc.change(&in)
			}
			for _, withhold := range []bool{false, true} {
				got := explain(Release(in, nil), &metav1.Condition{Reason: helmv2.InstallFailedReason, Message: failed + tc.message}, withhold)
				if !strings.Contains(got, tc.want) || tc.unwanted != "" && strings.Contains(got, tc.unwanted) || withhold && strings.Contains(got, "ec48") {
					t.Errorf("withheld %t: %s", withhold, got)
				}
			}
		})
	}
}

func TestDeadlineIsNoCause(t *testing.T) {
	const cut = " status: 'Unknown': client rate limiter Wait returned an error: rate: Wait(n=1) would exceed context deadline"
	for message, want := range map[string]string{
		"timeout waiting for: [Service/a/b" + cut + ", Deployment/a/b status: 'InProgress']": "timeout waiting for: [Deployment/a/b status: 'InProgress']",
		"timeout waiting for: [Service/a/b" + cut + ", Deployment/a/b" + cut + "]":           "timeout waiting for: [Deployment/a/b, Service/a/b]",
		"timeout waiting for: [Job/a/b status: 'Unknown': jobs is forbidden]":                "timeout waiting for: [Job/a/b status: 'Unknown': jobs is forbidden]",
	} {
		if got := withoutDeadlineNoise(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAdviceOnAPodThatPlainHelmWouldNotBreak(t *testing.T) {
	for _, tc := range []struct {
		state        string
		hookMayBeDue bool
		want         string
	}{
		{"keeps crashing", false, ""},
		{`can't pull image "app:1.0.0" of container main`, false, ""},
		{"keeps crashing", true, " If the Pod needs a post-install hook to have run, set spec.release.wait to false."},
		{`can't pull image "app:1.0.0+ec48c00b44eb" of container main`, true, " " + digestAdvice},
	} {
		if got := WithPodAdvice(Release(sampleInput(), nil), "It failed.", tc.state, tc.hookMayBeDue); got != "It failed."+tc.want {
			t.Errorf("%+v: %s", tc, got)
		}
	}
}
