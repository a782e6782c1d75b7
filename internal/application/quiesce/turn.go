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

// A turn is a Lease in the controller's namespace, which one unfinished Operation holds at a time.

// instanceTurn keeps one Backup from resuming an application while another cuts its data.
func (b *backup) instanceTurn() string {
	return "vworkspace-pause-" + string(b.run.Operation.Status.Admitted.TargetUID)
}

// engineTurn keeps the Backups that wait for an engine's queue from all pausing when it is empty. An engine without one has none.
func (b *backup) engineTurn() string {
	if _, hasQueue := b.engine.(Queue); !hasQueue {
		return ""
	}
	return "vworkspace-pause-" + string(b.run.Operation.Spec.Engine)
}

// awaitTurn waits until the engine could begin at once. That may take hours, so the application is then looked at again.
func (b *backup) awaitTurn(ctx context.Context) (engines.Result, error) {
	if left := withdrawalDelay - b.Waited(b.run.Clock.Now()); b.Withdrawals > 0 && left > 0 {
		return after(left, steps.Wait("the engine did not begin at once, so the application has resumed; it will be paused again")), nil
	}
	if queue, hasQueue := b.engine.(Queue); hasQueue {
		if isTaken, err := b.takeTurn(ctx, b.engineTurn()); !isTaken {
			return after(turnPoll, steps.Wait("waiting for other Backups on engine %s; nothing is paused yet", b.run.Operation.Spec.Engine)), err
		}
		if waiting, err := queue.AwaitIdle(ctx, b.engineRun()); waiting != nil || err != nil {
			return steps.OrError(waiting, err)
		}
	}
	if isTaken, err := b.takeTurn(ctx, b.instanceTurn()); !isTaken {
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

func (b *backup) holder() string {
	operation := b.run.Operation
	return fmt.Sprintf("%s/%s/%s", operation.Namespace, operation.Name, operation.UID)
}

// takeTurn reports whether this Operation has the turn.
func (b *backup) takeTurn(ctx context.Context, name string) (bool, error) {
	lease, err := b.readTurn(ctx, name)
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
		ObjectMeta: metav1.ObjectMeta{Namespace: b.run.ControllerNamespace, Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new(b.holder())},
	})
	return err == nil, client.IgnoreAlreadyExists(err)
}

func (b *backup) readTurn(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	if err := b.run.Client.Get(ctx, client.ObjectKey{Namespace: b.run.ControllerNamespace, Name: name}, lease); err != nil {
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

// giveUpTurns only logs an error, since nothing may hold up the application. A turn ends with its Operation anyway.
func (b *backup) giveUpTurns(ctx context.Context, names ...string) {
	for _, name := range names {
		if name == "" {
			continue
		}
		lease, err := b.readTurn(ctx, name)
		if lease != nil && ptr.Deref(lease.Spec.HolderIdentity, "") == b.holder() {
			err = engines.Delete(ctx, b.run.Client, lease)
		}
		if err != nil {
			log.FromContext(ctx).Error(err, "Can't give up a Backup's turn", "lease", name)
		}
	}
}

// after has an action that waits called again within some time.
func after(limit time.Duration, waiting engines.Result) engines.Result {
	if waiting.RecheckAfter == 0 || limit < waiting.RecheckAfter {
		waiting.RecheckAfter = limit
	}
	return waiting
}
