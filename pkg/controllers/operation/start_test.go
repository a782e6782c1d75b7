package operation

import (
	"errors"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

var errLost = errors.New("connection lost")

// Each status write of a start fails in turn, before or after it is stored, and the process goes on or is replaced.
func TestStartSurvivesLostWrites(t *testing.T) {
	for failing := 1; failing <= 2; failing++ {
		for _, stored := range []bool{false, true} {
			for _, then := range []string{"goes on", "crashes", "crashes, safe to repeat"} {
				t.Run(fmt.Sprintf("write %d, stored %v, %s", failing, stored, then), func(t *testing.T) {
					b, crash := newRig(t), then != "goes on"
					b.engine.safeToRepeat = then == "crashes, safe to repeat"
					b.create("a", opsv1alpha1.TypeUpgrade)
					b.engine.answers["Observe"] = func(engines.Run) engines.Result {
						if b.engine.calls["Start"] == 0 {
							return engines.Vanished("Work", "w")
						}
						return engines.Report(engines.Succeeded, "Done", "done")
					}
					b.onWrite = func(write func() error) error {
						if b.writes != failing {
							return write()
						}
						if stored {
							b.must(write())
						}
						return errLost
					}
					b.sync(b.r)
					if _, err := b.once(b.r, "a"); !errors.Is(err, errLost) {
						t.Fatalf("got %v, want the lost write", err)
					}
					if crash {
						b.r = b.newProcess("second")
					}
					b.run("a")
					b.pass(takeoverWait + time.Second)
					b.run("a")
					starts, want := 1, "Succeeded/Done"
					switch {
					case failing == 1 && stored && then == "crashes":
						starts, want = 0, "Failed/StartInterrupted"
					case failing == 2 && !stored && b.engine.safeToRepeat:
						starts = 2
					}
					b.wantCalls("Start", starts)
					b.want("a", want)
				})
			}
		}
	}
}

// Start creates its object but loses the answer, and the object is deleted before the next try.
func TestWorkDeletedBeforeItsReportIsNotCreatedAgain(t *testing.T) {
	b := newRig(t)
	b.create("a", opsv1alpha1.TypeRunCommand)
	b.engine.errs["Start"] = errLost
	b.engine.says("Observe", engines.Failed, opsv1alpha1.ReasonExternalDeletion)
	b.sync(b.r)
	if _, err := b.once(b.r, "a"); !errors.Is(err, errLost) {
		t.Fatalf("got %v, want the lost answer", err)
	}
	work := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{opsv1alpha1.OperationLabel: string(b.get("a").UID)}}}
	queue := newFairQueue("", workqueue.DefaultTypedItemBasedRateLimiter[reconcile.Request]())
	defer queue.ShutDown()
	b.r.engineObjectHandler().Delete(t.Context(), event.DeleteEvent{Object: work}, queue)
	b.run("a")
	b.wantCalls("Start", 1)
	b.want("a", "Failed/ExternalDeletion")
}

func TestStaleCacheStartsNothing(t *testing.T) {
	b := newRig(t)
	b.create("b", opsv1alpha1.TypeUpgrade)
	b.sync(b.r)
	// Older than b, and unknown to the cache.
	b.create("a", opsv1alpha1.TypeRestore, func(op *operation) { op.UID = "0" })
	_, err := b.once(b.r, "b")
	b.must(err)
	b.want("b", "Pending/ConflictingOperation")

	b.sync(b.r)
	for range 3 {
		_, err = b.once(b.r, "a")
		b.must(err)
	}
	b.wantCalls("Start", 1)
}

func TestConflictThatBeginsDuringTheStart(t *testing.T) {
	rival := func(op *operation) { op.Status.Phase = opsv1alpha1.PhaseRunning }
	t.Run("during Prepare", func(t *testing.T) {
		b := newRig(t)
		b.create("a", opsv1alpha1.TypeUpgrade)
		b.engine.answers["Prepare"] = func(engines.Run) engines.Result {
			b.create("rival", opsv1alpha1.TypeRestore, rival)
			return engines.Result{Outcome: engines.Running}
		}
		b.run("a")
		b.want("a", "Pending/ConflictingOperation")
	})
	t.Run("begun by another leader at the same moment", func(t *testing.T) {
		b := newRig(t)
		b.create("a", opsv1alpha1.TypeUpgrade)
		b.onWrite = func(write func() error) error {
			b.onWrite = nil
			b.create("rival", opsv1alpha1.TypeRestore, rival)
			return write()
		}
		b.engine.says("Stop", engines.Stopped, "Halted")
		b.run("a")
		b.want("a", "Failed/ConflictingOperation")
		b.wantCalls("Start", 0)
	})
}

// Start has created a child, which is running by the time that another process starts the parent again.
func TestTakeoverIsNotInConflictWithItsOwnChild(t *testing.T) {
	b := newRig(t)
	b.engine.safeToRepeat, b.engine.errs["Start"] = true, errLost
	b.create("parent", opsv1alpha1.TypeUpgrade)
	b.sync(b.r)
	if _, err := b.once(b.r, "parent"); !errors.Is(err, errLost) {
		t.Fatalf("got %v, want the lost answer", err)
	}
	clear(b.engine.errs)
	b.r = b.newProcess("second")
	b.create("child", opsv1alpha1.TypeBackup, childOf(b.get("parent")))
	b.run("child", "parent")
	b.pass(takeoverWait + time.Second)
	b.run("parent")
	if stop := stopRequest(b.get("parent")); stop != nil {
		t.Fatalf("the parent was told to stop: %s", stop.Message)
	}
	b.want("parent", "Running/Working")
}

func TestCancellationBeatsTheStart(t *testing.T) {
	b := newRig(t)
	b.create("a", opsv1alpha1.TypeUpgrade)
	b.engine.answers["Prepare"] = func(engines.Run) engines.Result {
		b.edit("a", cancel)
		return engines.Result{Outcome: engines.Running}
	}
	b.run("a")
	b.want("a", "Cancelled/CancelRequested")
	b.wantCalls("Start", 0)
}

func TestOldLeader(t *testing.T) {
	leased := func(t *testing.T) *rig {
		b := newRig(t)
		b.create("a", opsv1alpha1.TypeUpgrade)
		b.engine.errs["Start"] = errLost
		b.sync(b.r)
		if _, err := b.once(b.r, "a"); !errors.Is(err, errLost) {
			t.Fatalf("got %v, want Start's error", err)
		}
		clear(b.engine.errs)
		return b
	}
	t.Run("tries again while it holds the lease", func(t *testing.T) {
		b := leased(t)
		b.run("a")
		b.wantCalls("Start", 2)
		b.want("a", "Running/Working")
	})
	t.Run("is shut out by its successor, which outwaits it", func(t *testing.T) {
		b := leased(t)
		old := b.r
		b.r = b.newProcess("second")
		if after := b.run("a"); after <= startWindow {
			t.Errorf("the successor waits only %v", after)
		}
		_, err := b.once(old, "a")
		b.must(err)
		b.wantCalls("Start", 1)
		b.wantCalls("Observe", 0)
	})
	t.Run("is outwaited from a stored time, however often its successors restart", func(t *testing.T) {
		b := leased(t)
		b.engine.safeToRepeat = true
		for waited := time.Duration(0); waited <= takeoverWait; waited += 10 * time.Second {
			b.r = b.newProcess(waited.String())
			b.run("a")
			b.want("a", "Running/TakingOver")
			b.pass(10 * time.Second)
		}
		b.r = b.newProcess("last")
		b.run("a")
		b.want("a", "Running/Working")
	})
	t.Run("doesn't act on what it read before a pause", func(t *testing.T) {
		b := leased(t)
		if _, err := b.r.running(t.Context(), b.get("a"), time.Now().Add(-startWindow)); err == nil {
			t.Error("got no error")
		}
		b.wantCalls("Start", 1)
	})
}

func TestCommandsWaitOnlyForExclusiveOnes(t *testing.T) {
	b := newRig(t)
	b.create("first", opsv1alpha1.TypeRunCommand)
	b.run("first")
	b.create("beside", opsv1alpha1.TypeRunCommand)
	if rivals, err := b.r.listRivals(b.Context(), b.get("beside"), opsv1alpha1.PhaseRunning); len(rivals) > 0 || err != nil {
		t.Errorf("read %d Operations that can't matter: %v", len(rivals), err)
	}
	b.sync(b.r)
	// Older, and unknown to the cache.
	b.create("alone", opsv1alpha1.TypeRunCommand, func(op *operation) { op.UID, op.Status.Admitted.Exclusive = "0", true })
	_, err := b.once(b.r, "beside")
	b.must(err)
	b.want("beside", "Pending/ConflictingOperation")
}
