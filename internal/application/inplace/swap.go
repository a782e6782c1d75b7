package inplace

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/workloads"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// quotaPatience is how long a quota gets to notice that the claim which is being replaced has gone.
const quotaPatience = 30 * time.Second

// retain comes before the stop, which would finish off a claim that is being deleted.
func (r *restore) retain(ctx context.Context) (engines.Result, error) {
	if disturbed, err := r.retainOldVolumes(ctx); disturbed != nil || err != nil {
		return steps.OrError(disturbed, err)
	}
	return steps.Done("the present volumes are retained"), nil
}

// retainOldVolumes returns a failure if a claim or its volume is no longer as noted.
func (r *restore) retainOldVolumes(ctx context.Context) (*engines.Result, error) {
	for _, c := range r.Claims {
		switch live := r.namespace.Claim(c.Name); {
		case live == nil:
		case !c.isOld(live) && !c.isNew(live):
			return refuse(reasonDisturbed, "something else created or bound claim %s during the restore", c.Name), nil
		case live.Annotations[givenBackAnnotation] == string(r.run.Operation.UID) && r.Former == nil:
			// Only a deposed leader comes here. A former restore turns back, and then begins anew.
			return refuse(reasonDisturbed, "another controller has undone this restore"), nil
		}
		if c.oldVolume() == "" {
			continue
		}
		volume, err := r.oldVolume(ctx, c)
		if err != nil {
			return nil, err
		}
		if volume == nil || volume.DeletionTimestamp != nil {
			return refuse(reasonDisturbed, "volume %s of claim %s is being deleted, so it can't be retained", c.Old.Volume, c.Name), nil
		}
		if err := r.retainVolume(ctx, volume); err != nil {
			return nil, err
		}
		// The answer to the write shows what a webhook has made of it.
		if volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
			return refuse(reasonDisturbed, "the cluster does not let volume %s be retained", volume.Name), nil
		}
	}
	return nil, nil
}

// stopApplication suspends the CronJobs first, so that the rest stays up while their last Jobs are waited for.
func (r *restore) stopApplication(ctx context.Context) (engines.Result, error) {
	if err := r.eachWorkload(ctx, func(w *workload, object client.Object) error {
		if w.Kind != workloads.KindCronJob {
			return nil
		}
		return r.edit(ctx, object, func() { workloads.Stop(object) })
	}); err != nil {
		return engines.Result{}, err
	}
	for _, await := range []func(context.Context) (*engines.Result, error){r.awaitJobs, r.vacate} {
		if waiting, err := await(ctx); waiting != nil || err != nil {
			return steps.OrError(waiting, err)
		}
	}
	return steps.Done("the application is stopped"), nil
}

// swap replaces each claim with one of the same name on its new volume.
func (r *restore) swap(ctx context.Context) (engines.Result, error) {
	started, err := r.findWorkloads(ctx, func(s standstill.State) bool { return s.Replicas > 0 })
	if err != nil {
		return engines.Result{}, err
	}
	if len(started) > 0 {
		return fail(reasonDisturbed, "something started %s before the data was back", claims.Join(started)), nil
	}
	// A deletion can't be taken back, and a Pod that has come since would hold it up.
	for _, check := range []func(context.Context) (*engines.Result, error){r.retainOldVolumes, r.vacate} {
		if result, err := check(ctx); result != nil || err != nil {
			return steps.OrError(result, err)
		}
	}
	var awaited []string
	for _, c := range r.Claims {
		volume, err := r.newVolume(ctx, c)
		if err != nil {
			return engines.Result{}, err
		}
		if volume == nil {
			return newVolumeIsGone(c), nil
		}
		isBound, err := r.bind(ctx, r.claimFor(c, volume), volume)
		if refusal.ByQuota(err) && r.Waited(r.run.Clock.Now()) < quotaPatience {
			err = nil
		}
		if err != nil {
			return engines.Result{}, err
		}
		if !isBound {
			awaited = append(awaited, c.Name)
		}
	}
	if len(awaited) > 0 {
		return awaitBinding(awaited, "new"), nil
	}
	r.Exposed = true
	return steps.Done("the claims are on the new volumes"), nil
}

// bindingInterval is for a quota's refusal, which no watched object announces the end of.
const bindingInterval = time.Second

func awaitBinding(names []string, which string) engines.Result {
	volumes := engines.Plural(len(names), "volume", "volumes")
	waiting := steps.Wait("waiting for %s to be bound to the %s %s", claims.Join(names), which, volumes)
	waiting.RecheckAfter = bindingInterval
	return waiting
}

// bind works toward a claim that is bound to a volume, and reports whether it is. It deletes another claim that has the
// name, whose volume must be retained by now. The volume is promised to the name, so no other can take it.
func (r *restore) bind(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (bool, error) {
	live := r.namespace.Claim(claim.Name)
	switch {
	case live == nil:
	case live.DeletionTimestamp != nil:
		return false, nil
	case live.Spec.VolumeName != volume.Name:
		return false, engines.Delete(ctx, r.run.Client, live)
	case volume.Spec.ClaimRef.UID == live.UID:
		return live.Status.Phase == corev1.ClaimBound, nil
	case live.Status.Phase == corev1.ClaimLost:
		// Someone has taken the claim's UID out of the volume. Kubernetes doesn't put it back.
		return false, r.edit(ctx, volume, func() { volume.Spec.ClaimRef.UID = live.UID })
	}
	isAvailable, err := staging.Promise(ctx, r.run.Client, volume, client.ObjectKeyFromObject(claim))
	if err != nil || !isAvailable || live != nil {
		return false, err
	}
	if err := r.run.Client.Create(ctx, claim, fieldOwner); client.IgnoreAlreadyExists(err) != nil {
		return false, fmt.Errorf("creating claim %s for volume %s: %w", claim.Name, volume.Name, err)
	}
	return false, nil
}
