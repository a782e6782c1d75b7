package main

import (
	"context"
	"errors"
	"testing"

	clocktesting "k8s.io/utils/clock/testing"
)

func TestStep(t *testing.T) {
	for _, tc := range []struct {
		name       string
		spec       spec
		err        error
		wantReason string
		wantResult string
		wantTag    string
		wantMore   bool
	}{
		{name: "a manual sync runs once", spec: spec{Trigger: trigger{Manual: "x"}}, wantReason: "WaitingForManual", wantResult: "Successful", wantTag: "x"},
		{name: "no trigger syncs forever", wantReason: "CleaningUp", wantResult: "Successful", wantMore: true},
		{name: "a failed mover is retried", spec: spec{Trigger: trigger{Manual: "x"}}, err: moverError{errors.New("no")}, wantReason: "SyncInProgress", wantResult: "Failed", wantMore: true},
		{name: "a controller error is retried", spec: spec{Trigger: trigger{Manual: "x"}}, err: errors.New("no"), wantReason: "Error", wantMore: true},
		{name: "paused moves nothing", spec: spec{Trigger: trigger{Manual: "x"}, Paused: true}, wantReason: "SyncInProgress"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := reconciler{
				clock: clocktesting.NewFakePassiveClock(start),
				sync:  func(context.Context, *replication) (string, error) { return "", tc.err },
			}
			r := &replication{Spec: tc.spec}
			r.Spec.Restic = &restic{}
			more := true
			for range 10 {
				more = c.step(t.Context(), r) > 0
			}
			result := ""
			if r.Status.LatestMoverStatus != nil {
				result = r.Status.LatestMoverStatus.Result
			}
			if reason := r.Status.Conditions[0].Reason; reason != tc.wantReason || result != tc.wantResult || r.Status.LastManualSync != tc.wantTag || more != tc.wantMore {
				t.Errorf("got reason %q, result %q, tag %q, more steps %v", reason, result, r.Status.LastManualSync, more)
			}
		})
	}
}
