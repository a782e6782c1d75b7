package inplace

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/bundle"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/policy"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// start is the last step that can be undone: it ends once the application works on the new data.
func (r *restore) start(ctx context.Context) (engines.Result, error) {
	if missing, err := r.adoptNewVolumes(ctx); missing != nil || err != nil {
		return steps.OrError(missing, err)
	}
	awaited, err := r.startWorkloads(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	if result, err := r.adoptFormerClaims(ctx); result != nil || err != nil {
		return steps.OrError(result, err)
	}
	if len(awaited) > 0 {
		return steps.Wait("the data is restored; waiting for %s to be ready", claims.Join(awaited)), nil
	}
	result := steps.Done("the application runs on the restored data")
	result.Progress = &opsv1alpha1.Progress{Completed: int64(len(r.Claims)), Total: int64(len(r.Claims))}
	return result, nil
}

// adoptNewVolumes ends their staging. It returns a failure if a claim is no longer on its own.
func (r *restore) adoptNewVolumes(ctx context.Context) (*engines.Result, error) {
	for _, c := range r.Claims {
		if c.New.Volume == "" {
			continue
		}
		live := r.namespace.Claim(c.Name)
		volume, err := r.newVolume(ctx, c)
		if err != nil {
			return nil, err
		}
		if volume == nil || live == nil || live.DeletionTimestamp != nil || !c.isNew(live) {
			return refuse(claims.ReasonVolumesMissed, "claim %s was deleted after it had been restored", c.Name), nil
		}
		// From here on it may hold more than the backup does, and must not be discarded.
		if err := r.edit(ctx, volume, func() { staging.Unmark(volume) }); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// giveUpStart says what didn't come up, since the way back removes those Pods.
func (r *restore) giveUpStart(ctx context.Context) (engines.Result, error) {
	awaited, err := r.findWorkloads(ctx, func(s standstill.State) bool { return !s.IsReady() })
	if len(awaited) == 0 {
		return engines.Report(engines.Stopped, reasonUndone, "The work was stopped as the application started"), err
	}
	return engines.Report(engines.Stopped, reasonUndone, "Not ready on the restored data: %s", claims.Join(awaited)), err
}

// resume makes the restore final, and waits for the instance. Told to stop, it goes by the workloads alone and doesn't wait.
func (r *restore) resume(ctx context.Context) (engines.Result, error) {
	expiry, err := r.settleVolumes(ctx)
	if err == nil {
		err = r.release().LetGo(ctx)
	}
	if err != nil {
		return engines.Result{}, err
	}
	left, err := staging.Discard(ctx, r.run.Client, r.run.Operation.UID)
	if err != nil {
		return engines.Result{}, err
	}
	awaited, err := r.findWorkloads(ctx, func(s standstill.State) bool { return !s.IsReady() })
	if err != nil {
		return engines.Result{}, err
	}
	reason, parts := reasonRestored, []string{"restored " + claims.Join(r.claimNames())}
	if target := r.run.Target; target != nil {
		isSettled, remark := settled(target)
		if !isSettled && !r.Stopping {
			awaited = append(awaited, "instance "+target.Name)
		}
		if remark != "" {
			parts = append(parts, remark)
		}
	}
	patience := r.readyTimeLeft()
	switch mayWait := patience > 0 && !r.Stopping; {
	case mayWait && len(awaited) > 0:
		waiting := steps.Wait("the data is restored; waiting for %s to be ready", claims.Join(awaited))
		waiting.RecheckAfter = patience
		return waiting, nil
	case mayWait && len(left) > 0:
		return r.awaitRemoval(left), nil
	case len(awaited) > 0:
		reason, parts = reasonNotReady, append(parts, "not ready yet: "+claims.Join(awaited))
	}
	return r.reportSuccess(reason, parts, expiry), nil
}

// reportSuccess adds what else was put back, where the replaced data is, and the caveats.
func (r *restore) reportSuccess(reason string, parts []string, expiry string) engines.Result {
	if r.ChangesRelease {
		parts = append(parts, "the instance has chart version "+r.fact(factRevertTo)+" and its values again")
	}
	var secrets []string
	for _, w := range r.writesOf(func(w write) bool { return w.Kind == bundle.KindSecret && w.Role != bundle.RoleValues }) {
		secrets = append(secrets, w.Name)
	}
	if len(secrets) > 0 {
		parts = append(parts, "put back "+engines.Plural(len(secrets), "Secret ", "Secrets ")+claims.Join(secrets))
	}
	if len(r.Retained) > 0 {
		parts = append(parts, "the replaced data is on "+claims.Join(r.Retained)+expiry)
	}
	return engines.Report(engines.Succeeded, reason, "%s", strings.Join(slices.Concat(parts, r.Remarks, r.Caveats), "; "))
}

// settleVolumes gives the new volumes their reclaim policies, and the replaced ones their expiry, which it words for a message.
func (r *restore) settleVolumes(ctx context.Context) (expiry string, err error) {
	for _, c := range r.Claims {
		volume, err := r.newVolume(ctx, c)
		if err != nil {
			return "", err
		}
		if live := r.namespace.Claim(c.Name); volume == nil || live == nil || live.DeletionTimestamp != nil {
			continue
		}
		// A deposed leader can come here after a later Restore has retained the volume.
		if by := volume.Annotations[retainedAnnotation]; by != "" && by != r.parameters.UndoOperation {
			continue
		}
		reclaim := c.New.Policy
		if c.Old != nil && c.Old.Policy == corev1.PersistentVolumeReclaimRetain {
			reclaim = c.Old.Policy
		}
		if err := r.stopRetaining(ctx, volume, reclaim); err != nil {
			return "", err
		}
	}
	return r.setExpiry(ctx)
}

func (r *restore) readyTimeLeft() time.Duration {
	return r.ReadyTimeout.Duration - r.Waited(r.run.Clock.Now())
}

// settled reports whether an instance has come to rest after the restore. The remark is for one that rests without being simply Ready.
func settled(instance *appsv1alpha1.ApplicationInstance) (isSettled bool, remark string) {
	ready := meta.FindStatusCondition(instance.Status.Conditions, appsv1alpha1.ConditionReady)
	isResumed := !policy.IsHeld(instance)
	switch {
	case instance.Spec.Stopped:
		return isResumed, "the application stays stopped, as spec.stopped asks"
	case isResumed && ready != nil && ready.Reason == appsv1alpha1.ReasonRolledBack:
		return true, "the instance's last change is still rolled back"
	}
	return isResumed && (instance.Spec.Suspend || meta.IsStatusConditionTrue(instance.Status.Conditions, appsv1alpha1.ConditionReady)), ""
}
