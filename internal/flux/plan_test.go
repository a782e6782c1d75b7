package flux

import (
	"encoding/json"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux/fluxtest"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestSpecFollowsTheInstanceAndTheAPI(t *testing.T) {
	for _, tc := range []struct {
		name           string
		change         func(*Input)
		want, unwanted []string
	}{
		{"newest Flux", func(*Input) {}, []string{
			`"install":{"strategy":{"name":"RemediateOnFailure"}`, `"upgrade":{"strategy":{"name":"RemediateOnFailure"}`,
			`"InPlaceUpdate"`, `"postRenderStrategy":"separate"`, `helm.sh~1resource-policy`, `~1claim-of`, `~1on-uninstall`,
		}, []string{"disableWait", "crds", "suspend", ShardLabel}},
		{"helm-controller 1.5", func(in *Input) { in.Gaps = GapsOf(fluxtest.Definition(5)) }, []string{"RemediateOnFailure"}, []string{"InPlaceUpdate", "postRender"}},
		{"helm-controller 1.3", func(in *Input) { in.Gaps = GapsOf(fluxtest.Definition(3)) }, []string{"disableTakeOwnership"}, []string{"RemediateOnFailure"}},
		{"stopped", func(in *Input) { in.Instance.Spec.Stopped = true }, []string{`"suspend":true`}, nil},
		{"no wait", func(in *Input) { in.Instance.Spec.Release.Wait = new(false) },
			[]string{`"disableWait":true},"upgrade"`, `"disableWait":true,"chartName`, `"rollback":{"disableWait":true}`}, nil},
		{"no CRDs", func(in *Input) { in.Instance.Spec.Release.SkipCRDs = true }, []string{`"crds":"Skip"},"upgrade"`, `"crds":"Skip","chartName`}, nil},
		{"kept Secret", func(in *Input) { in.KeptSecrets = []string{"db.auth"} }, []string{`{"paths":[""],"target":{"kind":"Secret","name":"db\\.auth"}}`}, nil},
		{"no digest", func(in *Input) { in.Instance.Spec.Chart.TrackDigest, in.Insecure = new(false), true },
			[]string{`"url":"oci://registry.example/charts"`, `"type":"oci"`, `"insecure":true`, `"version":"1.2.3+up4"`}, []string{"OCIRepository"}},
		{"no digest, over TLS", func(in *Input) { in.Instance.Spec.Chart.TrackDigest = new(false) }, []string{`"type":"oci"`}, []string{"insecure"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			in := sampleInput()
			tc.change(&in)
			encoded, err := json.Marshal(NewPlan(in, nil, nil))
			if err != nil {
				t.Fatal(err)
			}
			for _, want := range tc.want {
				if !strings.Contains(string(encoded), want) {
					t.Errorf("no %s in %s", want, encoded)
				}
			}
			for _, unwanted := range tc.unwanted {
				if strings.Contains(string(encoded), unwanted) {
					t.Errorf("%s is in %s", unwanted, encoded)
				}
			}
		})
	}
}

func storedSource(source client.Object) client.Object {
	source, _ = source.DeepCopyObject().(client.Object)
	Trim(source)
	return source
}

// withoutSettings returns the objects that a version of the controller without settings wrote, with a status of Flux's.
func withoutSettings(in Input, status *helmv2.HelmRelease) (*helmv2.HelmRelease, client.Object) {
	release := stored(Release(in, nil), status.Generation)
	release.Spec = withSettings(release.Spec, settings{DriftDetection: &helmv2.DriftDetection{Mode: helmv2.DriftDetectionWarn}})
	release.Status = status.Status
	return release, storedSource(Source(in, nil))
}

func lastOf(t *testing.T, recording string) (last Observation) {
	t.Helper()
	replay(t, recording, func(o Observation, _ State) { last = o })
	return last
}

// At no moment of these recordings may new settings reach a release that has failed, or that Helm is at work on.
func TestSettingsAloneRetryNothing(t *testing.T) {
	for _, recording := range []string{"install", "upgrade", "failed-install", "failed-upgrade-rollback-no-retries", "failed-upgrade-render"} {
		t.Run(recording, func(t *testing.T) {
			var written bool
			replay(t, recording, func(o Observation, state State) {
				release, source := withoutSettings(sampleInput(), o.Release)
				plan := NewPlan(sampleInput(), release, source)
				written = !SameSpec(plan.Release, release)
				atWork := meta.IsStatusConditionPresentAndEqual(release.Status.Conditions, "Ready", metav1.ConditionUnknown)
				if plan.Changed || plan.Staged || written && (atWork || state.Phase == Failed || state.Phase == RolledBack) {
					t.Errorf("in phase %s: written %t, changed %t, staged %t", state.Phase, written, plan.Changed, plan.Staged)
				}
			})
			if succeeds := !strings.HasPrefix(recording, "failed"); written != succeeds {
				t.Errorf("in the end the settings are written: %t", written)
			}
		})
	}
}

func TestPostponedSettingsGoWithTheNextChange(t *testing.T) {
	for name, change := range map[string]func(*Input){
		"values":  func(in *Input) { in.Inline = []byte(`{"a":2}`) },
		"version": func(in *Input) { in.Instance.Spec.Chart.Version = "2.0.0" },
		"retry":   func(in *Input) { in.Instance.Annotations = map[string]string{appsv1alpha1.RetryAnnotation: "1"} },
		"stop":    func(in *Input) { in.Instance.Spec.Stopped = true },
	} {
		in := sampleInput()
		release, source := withoutSettings(in, lastOf(t, "failed-upgrade-rollback-no-retries").Release)
		change(&in)
		if plan := NewPlan(in, release, source); plan.Release.Spec.Upgrade.Strategy == nil || plan.Staged != (name == "version") {
			t.Errorf("%s: staged %t, with %+v", name, plan.Staged, plan.Release.Spec.Upgrade)
		}
	}
}

func TestShardOfAFailedRelease(t *testing.T) {
	in := sampleInput()
	in.Instance.Spec.Chart.SourceType = appsv1alpha1.ChartSourceHelm
	release, source := withoutSettings(in, lastOf(t, "failed-install").Release)
	in.Shard = "two"
	plan := NewPlan(in, release, source)
	if plan.Release.Labels[ShardLabel] != "two" || plan.Release.Spec.Chart.ObjectMeta != nil || plan.Source.GetLabels()[ShardLabel] != "" {
		t.Errorf("want the release moved, and the repository left with its HelmChart: %+v, %+v", plan.Release, plan.Source)
	}
}

func TestSomeoneElsesShardLabelStays(t *testing.T) {
	existing := stored(Release(sampleInput(), nil), 1)
	existing.Labels[ShardLabel] = "by-hand"
	if !SameMetadata(Release(sampleInput(), existing), existing) {
		t.Error("it would be written at every pass")
	}
}

func TestConvergesUnderAMutatingPolicy(t *testing.T) {
	// admit stores an object as a cluster with such a policy does, and records the outcome as the controller does.
	admit := func(written client.Object) client.Object {
		admitted := storedSource(written)
		switch admitted := admitted.(type) {
		case *helmv2.HelmRelease:
			admitted.Spec.MaxHistory, admitted.Spec.DriftDetection.Mode = new(2), helmv2.DriftDetectionEnabled
		case *sourcev1.OCIRepository:
			admitted.Spec.ServiceAccountName = "puller"
		}
		record, isNew := Mutation(written, admitted)
		if !isNew {
			t.Errorf("the change to %T went unnoticed", written)
		}
		admitted.GetAnnotations()[MutatedAnnotation] = record
		return admitted
	}
	in := sampleInput()
	first := NewPlan(in, nil, nil)
	source := admit(first.Source)
	release, _ := admit(first.Release).(*helmv2.HelmRelease)
	if plan := NewPlan(in, release, source); plan.Staged || plan.Changed || !SameSpec(plan.Release, release) || !SameSpec(plan.Source, source) {
		t.Errorf("it would be written again: %+v", plan)
	}
	edited := release.DeepCopy()
	edited.Spec.ServiceAccountName = "admin"
	if !NewPlan(in, edited, source).Changed {
		t.Error("an edit by hand passes for the policy's")
	}
	in.Inline = []byte(`{"a":2}`)
	if plan := NewPlan(in, release, source); !plan.Changed || plan.Staged {
		t.Errorf("new values: changed %t, staged %t", plan.Changed, plan.Staged)
	}
}

func TestRefusedHooksBypassThePostRenderer(t *testing.T) {
	in := sampleInput()
	failed := Release(in, nil)
	failed.Annotations[secretAnnotation] = "true"
	for _, conditionType := range []string{"Ready", "Released"} {
		failed.Status.Conditions = append(failed.Status.Conditions, metav1.Condition{
			Type: conditionType, Status: metav1.ConditionFalse, ObservedGeneration: 1, Message: "error while running post render on hooks: may not add resource",
		})
	}
	next := NewPlan(in, stored(failed, 1), nil).Release
	later := NewPlan(in, stored(next, 2), nil).Release
	if got := next.Spec.PostRenderStrategy + " " + later.Spec.PostRenderStrategy; got != "nohooks nohooks" {
		t.Errorf("strategies: %s", got)
	}
}

func TestHookClaimsAreSparedWithoutAnUpgradeOfTheirOwn(t *testing.T) {
	for _, tc := range []struct {
		name   string
		change func(*Input)
		want   bool
	}{
		{"nothing", func(*Input) {}, false},
		{"timeout", func(in *Input) { in.Instance.Spec.Release.Timeout = "9m" }, false},
		{"retry", func(in *Input) { in.Instance.Annotations = map[string]string{appsv1alpha1.RetryAnnotation: "1"} }, false},
		{"values", func(in *Input) { in.Inline = []byte(`{"a":2}`) }, true},
		{"version", func(in *Input) { in.Instance.Spec.Chart.Version = "2.0.0" }, true},
	} {
		in := sampleInput()
		release, source := withoutSettings(in, lastOf(t, "install").Release)
		in.HookClaims = []string{"data"}
		tc.change(&in)
		plan := NewPlan(in, release, source)
		if got := plan.Release.Spec.PostRenderers != nil; got != tc.want || plan.Staged != (tc.name == "version") {
			t.Errorf("%s: has a post-renderer: %t, staged: %t", tc.name, got, plan.Staged)
		}
		in.HookClaims = nil
		if next := NewPlan(in, stored(plan.Release, 2), storedSource(plan.Source)); next.Changed {
			t.Errorf("%s: the claim's deletion would upgrade the release", tc.name)
		}
	}
}
