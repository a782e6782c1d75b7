package policy

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// upgradeNumber is an Upgrade that needs approval. A higher number is younger.
func upgradeNumber(number int, phase opsv1alpha1.OperationPhase, isPlanOnly bool) *opsv1alpha1.Operation {
	op := &opsv1alpha1.Operation{}
	op.UID, op.CreationTimestamp = types.UID(fmt.Sprint(number)), metav1.Unix(int64(1+number), 0)
	op.Spec.Type, op.Spec.TargetRef.Name = opsv1alpha1.TypeUpgrade, "app"
	op.Status.Phase, op.Status.Admitted = phase, &opsv1alpha1.Admitted{RequiresApproval: true, Exclusive: true}
	if isPlanOnly {
		op.Status.Admitted.Facts = map[string]string{FactPlanOnly: "true"}
	}
	return op
}

func TestAPlanWaitsOnlyForTheGateAndHoldsUpNothing(t *testing.T) {
	stopped := &appsv1alpha1.ApplicationInstance{Spec: appsv1alpha1.ApplicationInstanceSpec{Stopped: true}}
	running := upgradeNumber(0, opsv1alpha1.PhaseRunning, false)
	queue := Queue{
		Namespace:  &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{appsv1alpha1.GateLabel: appsv1alpha1.GateValue}}},
		Operations: []*opsv1alpha1.Operation{running}, Targets: map[string]*appsv1alpha1.ApplicationInstance{"app": stopped},
		Now: time.Unix(100, 0),
	}
	if waits := queue.Waits(upgradeNumber(1, opsv1alpha1.PhasePending, false), nil); len(waits) != 3 {
		t.Errorf("an Upgrade must wait for approval, the other and its target, and waits for %v", waits)
	}
	plan := upgradeNumber(1, opsv1alpha1.PhasePending, true)
	if waits := queue.Waits(plan, nil); len(waits) != 0 {
		t.Errorf("a plan waits for %v", waits)
	}
	if Conflict(plan, running) || Conflict(running, plan) {
		t.Error("a plan conflicts with an Upgrade")
	}
	queue.Namespace.Labels = nil
	if waits := queue.Waits(plan, nil); len(waits) != 1 || waits[0].Reason != opsv1alpha1.ReasonNamespaceNotGated {
		t.Errorf("in a namespace that isn't gated, a plan waits for %v", waits)
	}
}

func TestWhoWantsAPlan(t *testing.T) {
	decided := func(decision opsv1alpha1.ApprovalDecision) func(*opsv1alpha1.Operation) {
		return func(op *opsv1alpha1.Operation) { op.Spec.Approvals = &opsv1alpha1.Approvals{Decision: decision} }
	}
	for name, test := range map[string]struct {
		change func(*opsv1alpha1.Operation)
		want   bool
	}{
		"waiting":          {func(*opsv1alpha1.Operation) {}, true},
		"approved":         {decided(opsv1alpha1.DecisionApproved), true},
		"denied":           {decided(opsv1alpha1.DecisionDenied), false},
		"cancelled":        {func(op *opsv1alpha1.Operation) { op.Spec.Cancel = new(true) }, false},
		"started":          {func(op *opsv1alpha1.Operation) { op.Status.Phase = opsv1alpha1.PhaseRunning }, false},
		"without approval": {func(op *opsv1alpha1.Operation) { op.Status.Admitted.RequiresApproval = false }, false},
		"a Restore":        {func(op *opsv1alpha1.Operation) { op.Spec.Type = opsv1alpha1.TypeRestore }, false},
		"planOnly":         {func(op *opsv1alpha1.Operation) { *op = *upgradeNumber(0, opsv1alpha1.PhaseRunning, true) }, true},
		"planOnly, ended":  {func(op *opsv1alpha1.Operation) { *op = *upgradeNumber(0, opsv1alpha1.PhaseFailed, true) }, false},
	} {
		op := upgradeNumber(0, opsv1alpha1.PhasePending, false)
		if test.change(op); WantsPlan(op) != test.want {
			t.Errorf("%s: want %t", name, test.want)
		}
	}
}

func TestOnlyTheOldestWaitingUpgradesHaveATurn(t *testing.T) {
	var all []*opsv1alpha1.Operation
	for number := range MaxWaitingPlans + 1 {
		all = append(all, upgradeNumber(number, opsv1alpha1.PhasePending, false))
	}
	if !HasTurnForPlan(all[MaxWaitingPlans-1], all) || HasTurnForPlan(all[MaxWaitingPlans], all) {
		t.Errorf("the line doesn't end after %d", MaxWaitingPlans)
	}
	if !HasTurnForPlan(upgradeNumber(len(all), opsv1alpha1.PhaseRunning, true), all) {
		t.Error("a planOnly Upgrade must have a turn behind any number of waiting ones")
	}
}
