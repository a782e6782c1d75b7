package quiesce

import (
	"context"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

const (
	// queuePatience is how long a backup may stand in the engine's queue, when another slipped in during the pausing.
	queuePatience  = 10 * time.Second
	maxWithdrawals = 2
)

// cut starts the engine, and waits until it has the data. No error may outlast the time that the pause is allowed.
func (b *backup) cut(ctx context.Context) (engines.Result, error) {
	result, err := b.followCut(ctx)
	switch {
	case meta.IsNoMatchError(err):
		return fail(reasonRemoved, "the cluster no longer serves the APIs of engine %s", b.run.Operation.Spec.Engine), nil
	case refusal.Final(err):
		return fail(claims.ReasonObjectRefused, "the cluster refused a step: %v", err), nil
	case err != nil:
		result = b.retry(err)
	}
	if result.Outcome != engines.Running {
		return result, nil
	}
	left := b.timeLeft()
	if left <= 0 {
		return b.miss(ctx, reasonTimedOut, fmt.Sprintf("the data was not cut within the %s that the application may be paused (%s); "+
			"raise quiesce.timeoutSeconds", b.parameters.timeout(), result.Message)), nil
	}
	// The instance's health goes by the step's own reason.
	result.Reason = ""
	return after(left, result), nil
}

func (b *backup) followCut(ctx context.Context) (engines.Result, error) {
	if b.StartedAt.IsZero() {
		started, err := b.delegate(ctx, b.engine.Start)
		if err != nil || started.Outcome == engines.Failed {
			return started, err
		}
		b.StartedAt, started.Outcome = b.run.Clock.Now(), engines.Running
		return started, nil
	}
	if queue, hasQueue := b.engine.(Queue); hasQueue && b.IsWithdrawn {
		return b.withdraw(ctx, queue)
	}
	if b.Consistency == opsv1alpha1.ConsistencyCrash {
		b.IsCut = true
		return steps.Done("the engine has been started"), nil
	}
	isCut, watches, err := b.engine.IsCut(ctx, b.engineRun())
	if err != nil {
		return engines.Result{}, err
	}
	// This comes after IsCut, so that a pause which it finds intact has lasted until the cut.
	disturbance, err := b.findDisturbance(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	switch {
	case disturbance != "" && isCut:
		// The engine may have stored the record where it can no longer be changed.
		return fail(reasonDisturbed, "%s before the data was known to be cut", disturbance), nil
	case disturbance != "":
		return b.miss(ctx, reasonDisturbed, disturbance+" before the data was cut"), nil
	case isCut:
		b.IsCut = true
		return steps.Done("the data is cut"), nil
	}
	result, err := b.delegate(ctx, b.engine.Observe)
	if err != nil || result.Outcome == engines.Failed {
		b.HasEnded = err == nil
		return result, err
	}
	if result.Outcome == engines.Succeeded {
		// It has ended since IsCut looked.
		return after(time.Millisecond, steps.Wait("the engine has finished")), nil
	}
	result.WakeOn = append(append(result.WakeOn, watches...), b.release().Watches()...)
	return b.leaveQueue(ctx, result)
}

// leaveQueue gives up a pause for which the engine turns out not to be free.
func (b *backup) leaveQueue(ctx context.Context, waiting engines.Result) (engines.Result, error) {
	queue, hasQueue := b.engine.(Queue)
	if !hasQueue {
		return waiting, nil
	}
	if left := queuePatience - b.run.Clock.Since(b.StartedAt); left > 0 {
		return after(left, waiting), nil
	}
	if isQueued, err := queue.IsQueued(ctx, b.engineRun()); !isQueued {
		return waiting, err
	}
	if b.Withdrawals == maxWithdrawals {
		why := fmt.Sprintf("the engine did not begin at once in any of %d pauses (%s)", maxWithdrawals+1, waiting.Message)
		return b.miss(ctx, reasonBusy, why), nil
	}
	b.IsWithdrawn = true
	return after(time.Millisecond, steps.Wait("the engine has not begun, so the backup is taken back")), nil
}

// withdraw is stored before it is done, so that a crash doesn't have the backup taken for lost.
func (b *backup) withdraw(ctx context.Context, queue Queue) (engines.Result, error) {
	isWithdrawn, err := queue.Withdraw(ctx, b.engineRun())
	if isWithdrawn {
		return steps.Done("the engine had not begun, so the backup is taken back"), nil
	}
	b.IsWithdrawn = err != nil
	return after(time.Millisecond, steps.Wait("the engine has begun")), err
}

// miss ends a pause without a cut. A Backup that nobody asked to pause goes on, once its record no longer claims that it did.
func (b *backup) miss(ctx context.Context, reason, why string) engines.Result {
	b.IsWithdrawn = false
	if b.parameters.isAsked() || b.StartedAt.IsZero() || b.engine.Demote(ctx, b.engineRun()) != nil {
		return fail(reason, "%s", why)
	}
	b.Consistency, b.IsCut = opsv1alpha1.ConsistencyCrash, true
	b.remarkUnpaused(why)
	return steps.Done("the backup goes on without a pause, because %s", why)
}

// findDisturbance says what has ended the pause, if anything has.
func (b *backup) findDisturbance(ctx context.Context) (disturbance string, err error) {
	if b.Consistency == opsv1alpha1.ConsistencyHooks {
		restarts, err := b.readRestarts(ctx)
		if err != nil || maps.Equal(restarts, b.Restarts) {
			return "", err
		}
		return "a Pod that the hooks had paused was restarted or replaced", nil
	}
	err = b.eachWorkload(ctx, func(w *standstill.Workload, object client.Object) error {
		if standstill.StateOf(object).Replicas > 0 {
			disturbance = "something started " + w.String()
		}
		return nil
	})
	if disturbance != "" || err != nil {
		return disturbance, err
	}
	users, err := b.findPods(ctx, b.usesClaim)
	if len(users) > 0 {
		disturbance = claims.Join(users) + " came to use a claim"
	}
	return disturbance, err
}
