package volsync

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// restore creates the claim itself: one that VolSync made would be deleted with the ReplicationDestination.
type restore struct {
	mover
}

func (r restore) Prepare(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, err := restoreParametersOf(run)
	if err != nil {
		return engines.Result{}, err
	}
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	stored, failure, err := planRestore(ctx, run, p, namespace)
	if stored == nil {
		return ptr.Deref(failure, engines.Result{}), err
	}
	switch users := namespace.Users(stored.Claim); {
	case namespace.Claim(stored.Claim) != nil:
		return claims.Exists([]string{stored.Claim}, "or name a new claim in pvc"), nil
	case len(users) > 0:
		return engines.Report(engines.Failed, claims.ReasonClaimInUse,
			"Pod %s waits for claim %s, and would start before the data is there; scale its workload to zero first",
			users[0].Name, stored.Claim), nil
	case stored.Like.Size.IsZero():
		return stored.sizeUnknown(), nil
	}
	result := r.announce(run, stored, "restoring %s", stored.Claim)
	result.Outputs["pvcName"] = stored.Claim
	return result, nil
}

func (r restore) Start(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, stored, err := readRestore(run)
	if err != nil {
		return engines.Result{}, err
	}
	claim := stored.Like.New(run.Operation.Namespace, stored.Claim, run.Labels())
	if failure, err := claims.Create(ctx, run, claim); failure != nil || err != nil {
		return ptr.Deref(failure, engines.Result{}), err
	}
	// The cluster has filled in the default class, if the record names none.
	spec, err := stored.destination(ctx, run, p, claim.Name, claims.RecordClaim(claim))
	if err != nil {
		return engines.Result{}, err
	}
	if spec.Restic.MoverAffinity, err = placement(ctx, run, claim, cmp.Or(stored.Like.Name, claim.Name)); err != nil {
		return engines.Result{}, err
	}
	result, err := r.create(ctx, run, spec, nil)
	if result.Outcome == engines.Failed {
		return discard(ctx, run, stored.Claim, result)
	}
	return result, err
}

func (r restore) Observe(ctx context.Context, run engines.Run) (engines.Result, error) {
	p, stored, err := readRestore(run)
	if err != nil {
		return engines.Result{}, err
	}
	if stored.Failure != nil {
		return r.Stop(ctx, run)
	}
	object, err := r.get(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if object == nil || object.DeletionTimestamp != nil && !done(run, object) {
		return discard(ctx, run, stored.Claim, engines.Vanished(r.kind.Kind, r.name(run)))
	}
	claim, err := claims.Own(ctx, run, stored.Claim)
	switch {
	case err != nil:
		return engines.Result{}, err
	case done(run, object):
		return finishRestore(ctx, run, p, stored, object, claim)
	case claim == nil || claim.DeletionTimestamp != nil:
		// VolSync would go on, and write into the next claim of that name.
		return engines.Vanished("claim", stored.Claim), r.delete(ctx, run, object)
	}
	result, err := r.progress(ctx, run, object)
	if result.Outcome == engines.Failed {
		return stored.giveUp(result, stored), nil
	}
	return result, err
}

// finishRestore ends a restore whose mover has finished. The claim is nil if it is gone.
func finishRestore(
	ctx context.Context, run engines.Run, p restoreParameters, stored *restorePlan, object *replication, claim *corev1.PersistentVolumeClaim,
) (engines.Result, error) {
	result, err := stored.verdict(ctx, run, p, object)
	switch {
	case err != nil:
		return engines.Result{}, err
	case result.Outcome == engines.Failed && result.Reason != reasonUnconfirmed:
		return discard(ctx, run, stored.Claim, result)
	case claim == nil || claim.DeletionTimestamp != nil:
		return engines.Vanished("claim", stored.Claim), nil
	case result.Outcome == engines.Succeeded:
		return succeeded(result.Message, stored.Caveats), nil
	}
	return result, nil
}

func (r restore) Stop(ctx context.Context, run engines.Run) (engines.Result, error) {
	_, stored, err := readRestore(run)
	if err != nil {
		return engines.Result{}, err
	}
	object, err := r.get(ctx, run)
	if err != nil {
		return engines.Result{}, err
	}
	if done(run, object) && stored.Failure == nil {
		return r.Observe(ctx, run)
	}
	result, err := r.remove(ctx, run, engines.Stopped)
	if err != nil || result.Outcome == engines.Running {
		return result, err
	}
	return discard(ctx, run, stored.Claim, stored.outcome(result))
}

// discard deletes the claim of a restore that did not finish, so that no application
// starts on it. One that a Pod uses already may hold new data, and stays.
func discard(ctx context.Context, run engines.Run, name string, result engines.Result) (engines.Result, error) {
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return engines.Result{}, err
	}
	claim := namespace.Claim(name)
	if claim == nil || !run.Owns(claim) {
		return result, nil
	}
	for _, pod := range namespace.Users(claim.Name) {
		if !run.Owns(&pod) {
			result.Message += fmt.Sprintf("; claim %s lacks the backup's data, and was kept because Pod %s uses it", claim.Name, pod.Name)
			return result, nil
		}
	}
	result.Message += fmt.Sprintf("; the unfinished claim %s was deleted", claim.Name)
	return result, engines.Delete(ctx, run.Client, claim)
}
