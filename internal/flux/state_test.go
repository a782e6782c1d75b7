package flux

import (
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

func TestDeployedOutlastsFluxsTroubles(t *testing.T) {
	const grown = "Could not determine release state: unable to determine cluster state: PersistentVolumeClaim/team/data dry-run failed (Invalid): " +
		`PersistentVolumeClaim "data" is invalid: spec.resources.requests.storage: Forbidden: field can not be less than status.capacity`
	ready := func(status metav1.ConditionStatus, reason, message string) func(*Observation) {
		return func(o *Observation) {
			o.Release.Spec.DriftDetection = &helmv2.DriftDetection{Mode: helmv2.DriftDetectionEnabled}
			o.Release.Status.ObservedGeneration = -1
			meta.SetStatusCondition(&o.Release.Status.Conditions, metav1.Condition{
				Type: fluxmeta.ReadyCondition, Status: status, Reason: reason, Message: message, ObservedGeneration: o.Release.Generation,
			})
			o.Release.Labels = map[string]string{appsv1alpha1.InstanceLabel: "blog"}
			Trim(o.Release)
		}
	}
	for _, tc := range []struct {
		name        string
		change      func(*Observation)
		wasDeployed bool
		want        Phase
		drift       string
		check       string
	}{
		{name: "new settings, or a start", change: func(o *Observation) { o.Release.Generation++ }, want: Deployed},
		{name: "expanded claim", change: ready("False", "StateError", grown), want: Deployed, drift: "Give it the same size in the values"},
		{name: "correction", change: ready("Unknown", "Progressing", "correcting cluster drift"), want: Deployed, drift: "yet to undo"},
		{name: "no storage", change: ready("False", "StateError", "failed to retrieve last release"), wasDeployed: true, want: Deployed, check: "last release"},
		{name: "no storage, and never seen deployed", change: ready("False", "StateError", "failed to retrieve last release"), want: Failed},
		{name: "no source-controller", change: ready("False", "ArtifactFailed", "Could not load chart"), wasDeployed: true, want: Deployed, check: "load chart"},
		{name: "expanded claim and a new chart", want: Upgrading, change: func(o *Observation) {
			ready("False", "StateError", grown)(o)
			o.Release.Status.ObservedGeneration = 1
			source, _ := o.Source.(*sourcev1.OCIRepository)
			source.Status.Artifact.Revision = o.Version + "@sha256:other"
		}},
		{name: "tag pushed again under DisableChartDigestTracking", want: Deployed, change: func(o *Observation) {
			source, _ := o.Source.(*sourcev1.OCIRepository)
			status := &o.Release.Status
			source.Status.Artifact.Revision, status.LastAttemptedRevisionDigest = o.Version+"@sha256:other", "sha256:other"
			status.LastAttemptedRevision, status.History[0].ChartVersion = o.Version, o.Version
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			last := lastOf(t, "install")
			last.WasDeployed = tc.wasDeployed
			tc.change(&last)
			got := Classify(last)
			holds := func(text, part string) bool { return strings.Contains(text, part) && (text == "") == (part == "") }
			if got.Phase != tc.want || !holds(got.Drift, tc.drift) || !holds(got.CheckFailure, tc.check) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestFailureHoldsOnlyForItsGeneration(t *testing.T) {
	last := lastOf(t, "failed-upgrade-rollback-no-retries")
	last.Release.Generation++
	if got := Classify(last).Phase; got != Upgrading {
		t.Errorf("phase %s, though Flux will try again", got)
	}
}

func TestRollbackThatOnlyGaveUpWaiting(t *testing.T) {
	const rollback = "Helm rollback to previous release team/web.v1 with chart demo@0.1.0 failed: "
	for message, want := range map[string]bool{
		"release web failed: failed early due to stalled resources: [StatefulSet/team/db status: 'Failed']": true,
		"release web failed: context deadline exceeded":                                                     true,
		"timeout waiting for: [Job/team/pre-rollback status: 'InProgress']":                                 false,
		`server-side apply failed for object team/data: is invalid`:                                         false,
	} {
		last := lastOf(t, "failed-upgrade-rollback-no-retries")
		remediated := meta.FindStatusCondition(last.Release.Status.Conditions, helmv2.RemediatedCondition)
		remediated.Status, remediated.Reason, remediated.Message = metav1.ConditionFalse, helmv2.RollbackFailedReason, rollback+message
		Trim(last.Release)
		if got := Classify(last); got.Phase != Failed || got.RollbackOutwaited != want || strings.Contains(got.UpgradeMessage, "rollback failed") {
			t.Errorf("%s: %+v", message, got)
		}
	}
}
