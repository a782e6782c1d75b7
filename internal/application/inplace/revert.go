package inplace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/revisions"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/input/freeform"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

const (
	reasonRevertFailed = "RevertFailed"
	// asController tells the server that a change of the instance is an Operation's, and no edit to hold.
	asController = client.FieldOwner(appsv1alpha1.ManagedByOperator)
)

// planRevert finds out whether Helm has to run, and checks that the instance may be changed so.
func (r *restore) planRevert(ctx context.Context, wanted version) (*engines.Result, error) {
	target, spec := r.run.Target, wanted.spec()
	if checked := r.fact(factRevertTo); checked != spec.Chart.Version {
		return refuse(reasonVersion, "the backup is of chart version %s, which was not known when the Restore was admitted; create it again",
			spec.Chart.Version), nil
	}
	replaced, err := r.replaced(ctx)
	if err != nil {
		return nil, err
	}
	rewritesValues := len(r.writesOf(isValues)) > 0
	if r.ChangesRelease = rewritesValues || !isSameRelease(&target.Spec, spec) || !isSameRelease(replaced.spec(), spec); !r.ChangesRelease {
		return nil, nil
	}
	if target.Status.HeldEdit != nil {
		return nil, nil
	}
	changed := target.DeepCopy()
	err = edit.Object(ctx, r.run.Client, changed, func() { copyRelease(&changed.Spec, spec) }, asController, client.DryRunAll)
	if err != nil {
		return nil, fmt.Errorf("instance %s could not be put back to version %s: %w", target.Name, spec.Chart.Version, err)
	}
	return nil, nil
}

func isValues(w write) bool {
	return w.Role == bundle.RoleValues || w.Role == bundle.RoleSecretValues
}

func copyRelease(to, from *appsv1alpha1.ApplicationInstanceSpec) {
	to.Chart.Version, to.Values, to.SecretValues = from.Chart.Version, from.Values.DeepCopy(), slices.Clone(from.SecretValues)
}

func isSameRelease(a, b *appsv1alpha1.ApplicationInstanceSpec) bool {
	normal := func(values *appsv1alpha1.ValuesSpec) *appsv1alpha1.ValuesSpec {
		if values = values.DeepCopy(); values != nil {
			freeform.Normalize(values.Inline, nil)
		}
		return values
	}
	return a.Chart.Version == b.Chart.Version && slices.Equal(a.SecretValues, b.SecretValues) &&
		equality.Semantic.DeepEqual(normal(a.Values), normal(b.Values))
}

// setSpec gives the instance a chart version and values. While an edit is held, they go to Flux, and the edit stays in the spec.
func (r *restore) setSpec(ctx context.Context, spec *appsv1alpha1.ApplicationInstanceSpec) (err error) {
	target := r.run.Target.DeepCopy()
	switch {
	case target.Status.HeldEdit == nil:
		err = edit.Object(ctx, r.run.Client, target, func() { copyRelease(&target.Spec, spec) }, asController)
	case !isSameRelease(&target.Spec, spec):
		copyRelease(&target.Spec, spec)
		err = revisions.Release(ctx, r.run.Client, target, policy.InputsOf(target))
	}
	if err != nil {
		return fmt.Errorf("setting instance %s to version %s: %w", target.Name, spec.Chart.Version, err)
	}
	r.run.Target, r.Generation = target, target.Generation
	return nil
}

// isSpecObserved reports whether the instance controller has seen what setSpec has written.
func (r *restore) isSpecObserved() bool {
	status := &r.run.Target.Status
	if held := status.HeldEdit; held != nil {
		// A change of what is released raises no generation, but takes this condition's away.
		return held.ReleasedReady != nil && held.ReleasedReady.ObservedGeneration >= r.Generation
	}
	return status.ObservedGeneration >= r.Generation
}

// revertInstance writes the backup's version and values while the release is held and the application
// runs, and waits until the chart has been fetched. A chart that has left its repository costs no downtime.
func (r *restore) revertInstance(ctx context.Context) (engines.Result, error) {
	if !r.ChangesRelease {
		return steps.Done("the instance has the backup's version and values already"), nil
	}
	wanted, err := r.wanted(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	version := wanted.spec().Chart.Version
	if !r.HasWaited() {
		if err := r.apply(ctx, wanted, r.writesOf(isValues), false); err != nil {
			return engines.Result{}, err
		}
		waiting := steps.Wait("setting the instance to version %s", version)
		waiting.RecheckAfter = time.Second
		return waiting, r.setSpec(ctx, wanted.spec())
	}
	if disturbed := r.checkSpec(wanted); disturbed != nil {
		return *disturbed, nil
	}
	status := r.run.Target.Status
	if blocked := meta.FindStatusCondition(status.Conditions, appsv1alpha1.ConditionBlocked); blocked != nil && blocked.Status == metav1.ConditionTrue {
		return fail(reasonRevertFailed, "the instance is blocked: %s", blocked.Message), nil
	}
	if !r.isSpecObserved() || status.LastAppliedChart == nil || status.LastAppliedChart.Version != version {
		return steps.Wait("waiting for version %s to be handed to Flux", version), nil
	}
	return r.awaitChart(ctx, version)
}

// checkSpec fails the restore if someone has taken its change of the instance back, as a GitOps tool does.
func (r *restore) checkSpec(wanted version) *engines.Result {
	if target := r.run.Target; target.Generation > r.Generation && !isSameRelease(&target.Spec, wanted.spec()) {
		return refuse(reasonDisturbed, "someone changed instance %s's version or values during the restore; "+
			"if a GitOps tool keeps them, pause it and restore again", target.Name)
	}
	return nil
}

// putInstanceBack undoes revertInstance.
func (r *restore) putInstanceBack(ctx context.Context) (engines.Result, error) {
	isGoing, err := r.isNamespaceGoing(ctx)
	if err = errors.Join(err, r.deleteChartProbe(ctx)); isGoing || err != nil || !r.ChangesRelease || r.run.Target == nil {
		return steps.Done("the instance is as it was"), err
	}
	replaced, err := r.replaced(ctx)
	if err == nil {
		err = r.takeBack(ctx, replaced, r.writesOf(isValues), false)
	}
	if err == nil {
		err = r.setSpec(ctx, replaced.spec())
	}
	if err != nil {
		return engines.Result{}, err
	}
	// The release must not be resumed while it still has the backup's version.
	if left := r.readyTimeLeft(); !r.isSpecObserved() && r.run.Target.DeletionTimestamp == nil && left > 0 {
		waiting := steps.Wait("waiting for version %s to be handed to Flux", replaced.spec().Chart.Version)
		waiting.RecheckAfter = left
		return waiting, nil
	}
	return steps.Done("the instance is as it was"), nil
}

// revertRelease has Helm deploy the backup's version, once the data is the backup's and before anything starts on it.
func (r *restore) revertRelease(ctx context.Context) (engines.Result, error) {
	if !r.ChangesRelease {
		return steps.Done("Helm has nothing to change"), nil
	}
	if r.run.Target == nil {
		return engines.Report(engines.Stopped, reasonUndone, "The instance is gone"), nil
	}
	wanted, err := r.wanted(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if disturbed := r.checkSpec(wanted); disturbed != nil && r.Redeploy == nil {
		return *disturbed, nil
	}
	return r.redeploy(ctx, wanted.spec().Chart.Version)
}
