package inplace

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/standstill"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/flux"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// hold has the release suspended, and then notes the application as Flux has left it. Staging
// may have taken hours, so everything is checked again. This is the last step before the stop.
func (r *restore) hold(ctx context.Context) (engines.Result, error) {
	if waiting, err := r.release().Hold(ctx); waiting != nil || err != nil {
		return steps.OrError(waiting, err)
	}
	if r.Release != "" {
		if err := r.readNamespace(ctx); err != nil {
			return engines.Result{}, err
		}
	}
	for _, check := range []func(context.Context) (*engines.Result, error){r.survey, r.checkNewVolumes, r.awaitJobs, r.planWrites} {
		if result, err := check(ctx); result != nil || err != nil {
			return steps.OrError(result, err)
		}
	}
	if err := r.eachWorkload(ctx, func(w *workload, object client.Object) error {
		w.Ready = standstill.StateOf(object).IsReady()
		return nil
	}); err != nil {
		return engines.Result{}, err
	}
	r.noteRetained()
	return steps.Done("the release is suspended"), nil
}

func (r *restore) noteRetained() {
	for _, c := range r.Claims {
		if c.oldVolume() != "" {
			r.Retained = append(r.Retained, c.oldVolume())
		}
	}
}

// checkNewVolumes makes sure that each new volume is still there, can be reached, and can be given its claim.
func (r *restore) checkNewVolumes(ctx context.Context) (*engines.Result, error) {
	volumes := map[string]*corev1.PersistentVolume{}
	for _, c := range r.Claims {
		volume, err := r.newVolume(ctx, c)
		if err != nil {
			return nil, err
		}
		if volume == nil {
			return new(newVolumeIsGone(c)), nil
		}
		volumes[c.Name] = volume
		claim := r.claimFor(c, volume)
		// The present claim still has the name and its share of the quotas.
		if err := r.run.Client.Create(ctx, claim, client.DryRunAll); client.IgnoreAlreadyExists(err) != nil && !refusal.ByQuota(err) {
			return nil, fmt.Errorf("claim %s could not be created again: %w", c.Name, err)
		}
		if capacity, request := volume.Spec.Capacity.Storage(), claim.Spec.Resources.Requests.Storage(); capacity.Cmp(*request) < 0 {
			remark := fmt.Sprintf("claim %s has grown to %s, and its volume of %s has yet to be expanded", c.Name, request, capacity)
			r.Remarks = append(r.Remarks, remark)
		}
	}
	return staging.CheckReach(ctx, r.run, r.namespace, volumes)
}

func newVolumeIsGone(c replacedClaim) engines.Result {
	return fail(reasonDisturbed, "someone deleted or took volume %s, which held the restored data of claim %s", c.New.Volume, c.Name)
}

func (r *restore) releaseHold(ctx context.Context) (engines.Result, error) {
	return r.describeWayBack(), r.release().LetGo(ctx)
}

// cleanUp runs when the Operation is deleted. One that was cut off, as by a restored store, may still hold the release.
func (r *restore) cleanUp(ctx context.Context) (engines.Result, error) {
	if waiting, err := r.keepHolding(ctx); waiting != nil || err != nil {
		return steps.OrError(waiting, err)
	}
	err := r.release().LetGo(ctx)
	if err == nil && r.reverts() {
		err = r.deleteChartProbe(ctx)
	}
	if err != nil {
		return engines.Result{}, err
	}
	if waiting, err := r.removeStaged(ctx, staging.Discard); waiting != nil || err != nil {
		return steps.OrError(waiting, err)
	}
	return r.delegate(ctx, &cmp.Or(r.Former, &formerRestore{}).Engine, r.plain.Cleanup)
}

// keepHolding returns a Result while a held release lacks a claim, which Flux or a StatefulSet would create again, empty.
// It goes by the volumes' marks, because a checkpoint from a restored store can be older than the work.
func (r *restore) keepHolding(ctx context.Context) (*engines.Result, error) {
	release, err := r.release().Read(ctx)
	if err != nil || flux.HeldBy(release) != r.run.Operation.Name || r.run.Target == nil || r.run.Target.DeletionTimestamp != nil {
		return nil, err
	}
	if isGoing, err := r.isNamespaceGoing(ctx); isGoing || err != nil {
		return nil, err
	}
	var retained corev1.PersistentVolumeList
	err = errors.Join(r.readNamespace(ctx), r.run.Client.List(ctx, &retained, client.MatchingLabels{RetainedLabel: r.run.Operation.Namespace}))
	if err != nil {
		return nil, err
	}
	for _, volume := range retained.Items {
		if volume.Annotations[retainedAnnotation] != r.run.Operation.Name || volume.Spec.ClaimRef == nil {
			continue
		}
		name := volume.Spec.ClaimRef.Name
		live := r.namespace.Claim(name)
		// A former engine's claim may be half filled.
		if live == nil || live.DeletionTimestamp != nil || live.Status.Phase != corev1.ClaimBound || r.isOfFormerEngine(live) && !r.Exposed {
			waiting := engines.Report(engines.Running, "ClaimsMissing", "This Restore was cut off, and keeps the release suspended "+
				"until claim %s is bound to its data again, which is on volume %s", name, volume.Name)
			waiting.WakeOn = r.run.WatchAll(engines.ClaimKind)
			return &waiting, nil
		}
	}
	return nil, nil
}
