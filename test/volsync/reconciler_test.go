package main

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
)

var start = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)

func TestStep(t *testing.T) {
	for _, tc := range []struct {
		name       string
		spec       spec
		err        error
		wantReason string
		wantTag    string
		wantMore   bool
	}{
		{name: "a manual sync runs once", spec: spec{Trigger: trigger{Manual: "x"}}, wantReason: "WaitingForManual", wantTag: "x"},
		{name: "no trigger syncs forever", wantReason: "CleaningUp", wantMore: true},
		{name: "a mover is waited for", spec: spec{Trigger: trigger{Manual: "x"}}, err: errWaiting, wantReason: "SyncInProgress", wantMore: true},
		{name: "a controller error is retried", spec: spec{Trigger: trigger{Manual: "x"}}, err: errors.New("no"), wantReason: "Error", wantMore: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := reconciler{
				clock:   clocktesting.NewFakePassiveClock(start),
				sync:    func(context.Context, *replication) error { return tc.err },
				cleanUp: func(context.Context, *replication) error { return nil },
			}
			r := &replication{Spec: tc.spec}
			r.Spec.Restic = &restic{}
			more := true
			for range 10 {
				more = c.step(t.Context(), r) > 0
			}
			if reason := r.Status.Conditions[0].Reason; reason != tc.wantReason || r.Status.LastManualSync != tc.wantTag || more != tc.wantMore {
				t.Errorf("got reason %q, tag %q, more steps %v", reason, r.Status.LastManualSync, more)
			}
		})
	}
}

func TestPruningCountsFromTheObjectsCreation(t *testing.T) {
	for _, tc := range []struct {
		days *int
		age  time.Duration
		want bool
	}{{nil, 6 * day, false}, {nil, 8 * day, true}, {new(0), time.Second, true}, {new(1), time.Hour, false}} {
		r := &replication{Spec: spec{Restic: &restic{PruneIntervalDays: tc.days}}}
		r.Kind, r.CreationTimestamp = sourceKind, metav1.NewTime(start)
		if got := slices.Contains(r.actions(start.Add(tc.age)), "prune"); got != tc.want {
			t.Errorf("pruneIntervalDays %v after %s: pruning is %t", tc.days, tc.age, got)
		}
	}
}
