package quiesce

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// turnPoll is how often a turn is asked for. A watch would wake all who wait at each change.
	turnPoll = 3 * time.Second
	// withdrawalDelay is how long the application is left alone after a pause that was in vain.
	withdrawalDelay = 30 * time.Second
)

// instanceTurn names a Lease in the controller's namespace, which one unfinished Operation holds at a time.
// It keeps one Backup from resuming an application while another cuts its data.
func (b *backup) instanceTurn() string {
	return "vworkspace-pause-" + string(b.run.Operation.Status.Admitted.TargetUID)
}

// awaitTurn waits until the engine could begin at once. That may take hours, so the application is then looked at again.
func (b *backup) awaitTurn(ctx context.Context) (engines.Result, error) {
	if left := withdrawalDelay - b.Waited(b.run.Clock.Now()); b.Withdrawals > 0 && left > 0 {
		return after(left, steps.Wait("the engine did not begin at once, so the application has resumed; it will be paused again")), nil
	}
	if queue, hasQueue := b.engine.(Queue); hasQueue {
		if waiting, err := b.awaitEngine(ctx, queue); waiting != nil || err != nil {
			return steps.OrError(waiting, err)
		}
	}
	if isTaken, err := b.takeTurn(ctx); !isTaken {
		return after(turnPoll, steps.Wait("waiting for another Backup, which has paused the application")), err
	}
	if refused, err := b.plan(ctx, b.run.Client); refused != nil || err != nil {
		return steps.OrError(refused, err)
	}
	// A stop by spec.stopped can be taken back at any time, and only mode Stop holds the release.
	if !b.pauses() {
		b.Consistency = opsv1alpha1.ConsistencyCrash
		if b.parameters.isAsked() {
			return fail(reasonDisturbed, "instance %s was stopped while the Backup waited; back it up again", b.run.Target.Name), nil
		}
	}
	err := b.eachWorkload(ctx, func(w *standstill.Workload, object client.Object) error {
		w.Ready = standstill.StateOf(object).IsReady()
		return nil
	})
	b.PausedAt = b.run.Clock.Now()
	return steps.Done("the engine is free"), err
}

// awaitEngine waits for the backups that the engine was handed before this one. The Operation
// reconciler gives out the engine's turns, and starts no other Backup until this one's data is cut.
func (b *backup) awaitEngine(ctx context.Context, queue Queue) (*engines.Result, error) {
	if b.run.MayPause != nil {
		if mayPause, err := b.run.MayPause(ctx); !mayPause {
			waiting := steps.Wait("waiting for other Backups on engine %s; nothing is paused yet", b.run.Operation.Spec.Engine)
			return new(after(turnPoll, waiting)), err
		}
	}
	return queue.AwaitIdle(ctx, b.engineRun())
}

func (b *backup) holder() string {
	operation := b.run.Operation
	return fmt.Sprintf("%s/%s/%s", operation.Namespace, operation.Name, operation.UID)
}

// takeTurn reports whether this Operation has the instance's turn.
func (b *backup) takeTurn(ctx context.Context) (bool, error) {
	lease, err := b.readTurn(ctx)
	if err != nil {
		return false, err
	}
	if lease != nil {
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		if holder == b.holder() {
			return true, nil
		}
		if isAtWork, err := b.isAtWork(ctx, holder); isAtWork || err != nil {
			return false, err
		}
		if err := engines.Delete(ctx, b.run.Client, lease); err != nil {
			return false, err
		}
	}
	err = b.run.Client.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.run.ControllerNamespace, Name: b.instanceTurn()},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new(b.holder())},
	})
	return err == nil, client.IgnoreAlreadyExists(err)
}

func (b *backup) readTurn(ctx context.Context) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	if err := b.run.Client.Get(ctx, client.ObjectKey{Namespace: b.run.ControllerNamespace, Name: b.instanceTurn()}, lease); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return lease, nil
}

// isAtWork reports whether the Operation that holds a turn may still need it.
func (b *backup) isAtWork(ctx context.Context, holder string) (bool, error) {
	parts := strings.Split(holder, "/")
	if len(parts) != 3 {
		return false, nil
	}
	var operation opsv1alpha1.Operation
	err := b.run.Client.Get(ctx, client.ObjectKey{Namespace: parts[0], Name: parts[1]}, &operation)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return string(operation.UID) == parts[2] && !operation.Status.Phase.Terminal(), err
}

// giveUpTurn only logs an error, since nothing may hold up the application. A turn ends with its Operation anyway.
func (b *backup) giveUpTurn(ctx context.Context) {
	lease, err := b.readTurn(ctx)
	if lease != nil && ptr.Deref(lease.Spec.HolderIdentity, "") == b.holder() {
		err = engines.Delete(ctx, b.run.Client, lease)
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Can't give up a Backup's turn", "lease", b.instanceTurn())
	}
}

// after has an action that waits called again within some time.
func after(limit time.Duration, waiting engines.Result) engines.Result {
	if waiting.RecheckAfter == 0 || limit < waiting.RecheckAfter {
		waiting.RecheckAfter = limit
	}
	return waiting
}
