package startgate

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var (
	velero = Turns{Engine: opsv1alpha1.EngineVelero, AtOnce: 3}
	noon   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
)

func waitingBackup(namespace string, number int) *opsv1alpha1.Operation {
	return &opsv1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, UID: types.UID(fmt.Sprint(namespace, "/", number)), CreationTimestamp: metav1.NewTime(noon),
		},
		Spec: opsv1alpha1.OperationSpec{Type: opsv1alpha1.TypeBackup, Engine: opsv1alpha1.EngineVelero},
		Status: opsv1alpha1.OperationStatus{
			Phase: opsv1alpha1.PhasePending, Admitted: &opsv1alpha1.Admitted{Timeout: "4h"},
			Conditions: []metav1.Condition{
				{Type: opsv1alpha1.ConditionBlocked, Status: metav1.ConditionTrue, Reason: opsv1alpha1.ReasonEngineBusy},
			},
		},
	}
}

func started(op *opsv1alpha1.Operation, at time.Time) *opsv1alpha1.Operation {
	op = op.DeepCopy()
	op.Status.Phase, op.Status.Conditions, op.Status.StartedAt = opsv1alpha1.PhaseRunning, nil, &metav1.Time{Time: at}
	op.Status.Execution = &opsv1alpha1.Execution{}
	return op
}

// serve has each namespace's Backups wait from the same second. It runs them all, deletes each as it ends, and returns their namespaces.
func serve(namespaces, each int) (board *Board, order []string) {
	board = NewBoard(velero)
	for i := range namespaces * each {
		board.Update(nil, waitingBackup(fmt.Sprint("tenant-", i%namespaces), i))
	}
	for now := noon; len(board.NextAtEngine(now)) > 0; {
		now = now.Add(time.Second)
		op := board.NextAtEngine(now)[0]
		running := started(op, now)
		board.Update(op, running)
		board.Update(running, nil)
		order = append(order, op.Namespace)
	}
	return board, order
}

func TestSchedulesThatTickTogetherAreServedInRounds(t *testing.T) {
	board, order := serve(60, 3)
	if len(order) != 180 || len(board.listed)+len(board.engine.tenants) > 0 {
		t.Fatalf("%d were served, and the board keeps %v and %v", len(order), board.listed, board.engine.tenants)
	}
	for i, namespace := range order[60:] {
		if namespace != order[i] {
			t.Fatalf("turn %d went to %s, want %s", 60+i, namespace, order[i])
		}
	}
}

func TestWhoMayPause(t *testing.T) {
	pausing := func(number int, state opsv1alpha1.StepState) *opsv1alpha1.Operation {
		op := started(waitingBackup("tenant", number), noon)
		op.Status.Steps = []opsv1alpha1.StepStatus{
			{Name: "PausingApplication", State: state}, {Name: "CuttingData", State: opsv1alpha1.StepPending},
		}
		return op
	}
	starting := started(waitingBackup("other", 1), noon)
	starting.Status.Execution.StartLease = &opsv1alpha1.StartLease{}
	op := pausing(2, opsv1alpha1.StepPending)
	for name, test := range map[string]struct {
		other *opsv1alpha1.Operation
		after time.Duration
		want  bool
	}{
		"an elder waits to pause":       {pausing(1, opsv1alpha1.StepPending), 0, false},
		"an elder is past its timeout":  {pausing(1, opsv1alpha1.StepPending), 5 * time.Hour, true},
		"a younger one waits to pause":  {pausing(3, opsv1alpha1.StepPending), 0, true},
		"a younger one pauses":          {pausing(3, opsv1alpha1.StepRunning), 0, false},
		"another is being handed over":  {starting, 0, false},
		"another never gets there":      {starting, 3 * time.Minute, true},
		"another is the engine's worry": {started(waitingBackup("other", 1), noon), 0, true},
	} {
		if got := velero.MayPause(op, []*opsv1alpha1.Operation{op, test.other}, noon.Add(test.after)); got != test.want {
			t.Errorf("%s: it may pause: %t", name, got)
		}
	}
}

func BenchmarkLine(b *testing.B) {
	for _, namespaces := range []int{1000, 10000} {
		b.Run(fmt.Sprint(namespaces, " namespaces"), func(b *testing.B) {
			for b.Loop() {
				serve(namespaces, 1)
			}
		})
	}
}
