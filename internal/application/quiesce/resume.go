package quiesce

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/hooks"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// readyPatience is how long the workloads are waited for. Until then the instance's health doesn't hold the pause against them.
const readyPatience = 5 * time.Minute

// resume lets the application go on, and waits for it to be ready again.
func (b *backup) resume(ctx context.Context) (engines.Result, error) {
	if b.ResumedAt.IsZero() {
		if waiting, err := b.letRun(ctx); waiting != nil || err != nil {
			return steps.OrError(waiting, err)
		}
		b.ResumedAt = b.run.Clock.Now()
	}
	awaited, err := b.findUnready(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if left := readyPatience - b.run.Clock.Since(b.ResumedAt); len(awaited) > 0 && left > 0 && b.ResumeFailure == "" {
		waiting := steps.Wait("waiting for %s to be ready", claims.Join(awaited))
		waiting.WakeOn = b.release().Watches()
		return after(left, waiting), nil
	}
	if err := b.release().LetGo(ctx); err != nil {
		return engines.Result{}, err
	}
	b.giveUpTurn(ctx)
	switch {
	case b.ResumeFailure != "" && b.IsWithdrawn && b.Undo == nil:
		return fail(reasonBusy, "the engine did not begin at once, and the application is not paused a second time"), nil
	case b.ResumeFailure != "":
		return steps.Done("%s", b.ResumeFailure), nil
	case len(awaited) > 0:
		b.Remarks = append(b.Remarks, fmt.Sprintf("not ready again within %s: %s", readyPatience, claims.Join(awaited)))
	}
	return steps.Done("the application has resumed"), nil
}

// letRun returns a Result while the afterBackup hooks are at work.
func (b *backup) letRun(ctx context.Context) (*engines.Result, error) {
	if b.parameters.Stops() {
		return nil, b.startWorkloads(ctx)
	}
	if !b.Before.HasBegun() {
		return nil, nil
	}
	run := b.run
	if run.Target == nil {
		// A release can outlive its instance.
		run.Target = &appsv1alpha1.ApplicationInstance{ObjectMeta: metav1.ObjectMeta{Namespace: run.Operation.Namespace}}
		run.Target.Spec.Release = &appsv1alpha1.ReleaseSpec{Name: b.Release}
	}
	if !b.After.HasBegun() {
		b.After.Visited = b.Before.Visited
	}
	result, err := b.After.Advance(ctx, run)
	if err != nil || result.Outcome == engines.Running {
		return &result, err
	}
	if result.Outcome == engines.Failed {
		b.ResumeFailure = result.Message
	}
	return nil, nil
}

// startWorkloads starts each one whatever becomes of the others. Those of an instance with spec.stopped stay as they are.
func (b *backup) startWorkloads(ctx context.Context) error {
	if target := b.run.Target; target != nil && target.Spec.Stopped {
		return nil
	}
	var failures []error
	err := b.eachWorkload(ctx, func(_ *standstill.Workload, object client.Object) error {
		err := edit.Object(ctx, b.run.Client, object, func() { workloads.Start(object) }, fieldOwner)
		failures = append(failures, client.IgnoreNotFound(err))
		return nil
	})
	return errors.Join(append(failures, err)...)
}

func (b *backup) findUnready(ctx context.Context) (names []string, err error) {
	err = b.eachWorkload(ctx, func(w *standstill.Workload, object client.Object) error {
		if w.Ready && !standstill.StateOf(object).IsReady() {
			names = append(names, w.String())
		}
		return nil
	})
	return names, err
}

// undoPause resumes an application whose Backup has failed or been stopped. The engine comes after it.
func (b *backup) undoPause(ctx context.Context) (engines.Result, error) {
	if isFirstCall := !b.HasWaited(); isFirstCall {
		b.disclaim(ctx)
	}
	// A hook that ended after those which undo it would leave the application paused.
	if result, err := b.Before.Stop(ctx, b.run); err != nil || result.Outcome == engines.Running {
		return result, err
	}
	result, err := b.resume(ctx)
	if result.Outcome == engines.Succeeded && b.ResumeFailure != "" {
		return fail(hooks.ReasonFailed, "%s, so the application may still be paused", b.ResumeFailure), nil
	}
	return result, err
}
