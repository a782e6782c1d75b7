package inplace

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/hooks"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// noteHooks copies the catalog's afterRestore hooks, if it has any for the instance.
func (r *restore) noteHooks(ctx context.Context) error {
	found, err := hooks.Find(ctx, r.run.Client, r.run.Target)
	if len(found.AfterRestore) > 0 {
		r.Hooks = &hooks.Sequence{Occasion: hooks.AfterRestore, Hooks: found.AfterRestore}
	}
	return err
}

// runHooks runs them once the application has had its time to come up.
func (r *restore) runHooks(ctx context.Context) (engines.Result, error) {
	if r.StaysStopped {
		r.Remarks = append(r.Remarks, "the afterRestore hooks did not run, as the application is stopped")
		return steps.Done("the application is stopped"), nil
	}
	if !r.Hooks.HasBegun() {
		awaited, err := r.findWorkloads(ctx, func(s standstill.State) bool { return !s.IsReady() })
		if left := r.readyTimeLeft(); err != nil || len(awaited) > 0 && left > 0 {
			waiting := steps.Wait("the data is restored; waiting for %s to be ready", claims.Join(awaited))
			waiting.RecheckAfter = left
			return waiting, err
		}
	}
	return r.Hooks.Advance(ctx, r.run)
}

func (r *restore) stopHooks(ctx context.Context) (engines.Result, error) {
	return r.Hooks.Stop(ctx, r.run)
}

// runHooksAfterInstall follows the install that a restore for spec.restoreFrom has made way for. The data stays whatever comes of it.
func (r *restore) runHooksAfterInstall(ctx context.Context) (engines.Result, error) {
	ready := ptr.Deref(meta.FindStatusCondition(r.run.Target.Status.Conditions, appsv1alpha1.ConditionReady), metav1.Condition{})
	if !r.Hooks.HasBegun() && !r.StaysStopped && ready.Status != metav1.ConditionTrue {
		return steps.Wait("the data is in place; the afterRestore hooks wait for the instance to be Ready: %s", ready.Message), nil
	}
	result, err := r.runHooks(ctx)
	if err != nil || result.Outcome != engines.Succeeded {
		return withDataInPlace(result), err
	}
	return r.reportStart(ctx)
}

func (r *restore) stopHooksAfterInstall(ctx context.Context) (engines.Result, error) {
	result, err := r.stopHooks(ctx)
	return withDataInPlace(result), err
}

func withDataInPlace(result engines.Result) engines.Result {
	if result.Outcome != engines.Running {
		result.Message += "; the restored data is in place, and stays"
	}
	return result
}
