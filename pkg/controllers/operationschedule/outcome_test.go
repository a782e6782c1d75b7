package operationschedule

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

func TestFailureIsShownUntilAnOperationSucceeds(t *testing.T) {
	w := newWorld(t, `{failedHistoryLimit: 0}`)
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.finish("Succeeded")
	w.at("03-01 02:00", "Scheduled", "0301-0100 0301-0200")
	w.finish("Failed")

	// The failed Operation is trimmed, which leaves a good one as the newest.
	w.at("03-01 02:10", "OperationFailed", "0301-0100")
	w.wantMessage("ended Failed (Cause): in detail")
	version := w.schedule.ResourceVersion
	if w.at("03-01 02:20", "OperationFailed", "0301-0100"); w.schedule.ResourceVersion != version {
		t.Error("the status was written at rest")
	}
	w.edit(`{successfulHistoryLimit: 5}`)
	w.at("03-01 03:00", "OperationFailed", "0301-0100 0301-0300")
	w.finish("Succeeded")
	w.at("03-01 03:10", "Scheduled", "0301-0100 0301-0300")
	if outcome := outcomeOf(w.schedule); outcome.Status != metav1.ConditionTrue || outcome.ObservedGeneration != w.schedule.Generation {
		t.Errorf("after a success: %+v", outcome)
	}
}

func TestAnOldFailureIsNotRevivedByTrimmingTheSuccessAfterIt(t *testing.T) {
	w := newWorld(t, `{successfulHistoryLimit: 0, operation: {type: Runbook}}`)
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.finish("Failed")
	w.at("03-01 02:00", "OperationFailed", "0301-0100 0301-0200")
	w.finish("Succeeded")
	w.at("03-01 02:10", "Scheduled", "0301-0100")
	w.at("03-01 02:20", "Scheduled", "0301-0100")
}

func TestOperationThatCannotStartIsShownAtTheNextTick(t *testing.T) {
	w := newWorld(t, `{schedule: "* * * * *"}`)
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	op := w.operations()[0]
	op.Status.Phase = opsv1alpha1.PhasePending
	op.Status.Conditions = []metav1.Condition{{Type: "Blocked", Status: metav1.ConditionTrue, Reason: "TargetNotReady", Message: "nothing is deployed"}}
	w.must(w.client.Update(t.Context(), &op))
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.at("03-01 01:01", "TickOverdue", "0301-0100")
	w.wantMessage("(TargetNotReady): nothing is deployed")

	r := &reconciler{client: w.cache(), live: w.client, events: &events.FakeRecorder{}, clock: w.clock}
	result, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(w.schedule)})
	if w.must(err); result.RequeueAfter != time.Minute {
		t.Errorf("it looks again after %s, and the next tick is in a minute", result.RequeueAfter)
	}
}

func TestCancellationIsNoFailure(t *testing.T) {
	w := newWorld(t, `{}`)
	w.at("03-01 01:00", "Scheduled", "0301-0100")
	w.finish("Cancelled")
	w.at("03-01 01:10", "Scheduled", "0301-0100")
}
