package inplace

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/refusal"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
)

// swapBack puts each claim back on its old volume. An application whose claims are untouched is left as it is.
func (r *restore) swapBack(ctx context.Context) (engines.Result, error) {
	if err := r.keepDisplacedVolumes(ctx); err != nil {
		return engines.Result{}, err
	}
	if waiting, err := r.haltFormerEngine(ctx); waiting != nil || err != nil {
		return steps.OrError(waiting, err)
	}
	if isGoing, err := r.isNamespaceGoing(ctx); isGoing || err != nil {
		return steps.Done("the namespace is being deleted"), err
	}
	if slices.ContainsFunc(r.Claims, r.isDisplaced) {
		if waiting, err := r.vacate(ctx); waiting != nil || err != nil {
			return steps.OrError(waiting, err)
		}
	}
	var awaited, obstacles []string
	r.Lost = nil
	for _, c := range r.Claims {
		isBack, err := r.putBack(ctx, c)
		if refusal.Final(err) {
			// Going on without the claim would start the application on an empty one.
			obstacles, err = append(obstacles, err.Error()), nil
		}
		if err != nil {
			return engines.Result{}, err
		}
		if !isBack {
			awaited = append(awaited, c.Name)
		}
	}
	if len(awaited) > 0 {
		waiting := awaitBinding(awaited, "old")
		if len(obstacles) > 0 {
			waiting.Message += ": " + obstacles[0]
		}
		return waiting, nil
	}
	return steps.Done("the claims are on the old volumes"), nil
}

// isDisplaced reports whether a claim of that name exists that must go before things are as they were.
// Another's claim, where there was none, is left alone.
func (r *restore) isDisplaced(c replacedClaim) bool {
	switch live := r.namespace.Claim(c.Name); {
	case live == nil:
		return false
	case c.oldVolume() == "":
		return c.isNew(live) || r.isOfFormerEngine(live)
	default:
		return live.DeletionTimestamp != nil || live.Spec.VolumeName != c.Old.Volume
	}
}

// keepDisplacedVolumes retains each volume that is about to lose its claim, if it may hold more than the backup does.
// The others are marked as staged, and are discarded later.
func (r *restore) keepDisplacedVolumes(ctx context.Context) error {
	for _, c := range r.Claims {
		live := r.namespace.Claim(c.Name)
		volume, err := r.newVolume(ctx, c)
		isOurs := true
		if r.isDisplaced(c) && !c.isNew(live) && err == nil {
			volume, err = r.volumeOf(ctx, live)
			isOurs = r.isOfFormerEngine(live)
		}
		if err != nil {
			return err
		}
		if volume == nil || volume.Name == c.oldVolume() {
			continue
		}
		isMounted := r.isDisplaced(c) && slices.ContainsFunc(r.namespace.Pods, func(pod corev1.Pod) bool {
			return slices.Contains(claims.Mounted(pod.Spec), c.Name) && pod.Spec.NodeName != "" && !r.isOfFormerEngine(&pod)
		})
		isRetainedHere := volume.Annotations[retainedAnnotation] == r.run.Operation.Name
		switch {
		case isOurs && r.parameters.UndoOperation != "":
			// It is still retained by the Restore that was to be undone.
		case r.Exposed || isMounted || !isOurs || isRetainedHere:
			if !slices.Contains(r.Retained, volume.Name) {
				r.Retained = append(r.Retained, volume.Name)
			}
			err = r.retainVolume(ctx, volume)
		case r.isDisplaced(c):
			err = staging.Mark(ctx, r.run.Client, r.run.Operation.UID, volume, live, c.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// putBack works toward one claim being as it was.
func (r *restore) putBack(ctx context.Context, c replacedClaim) (isBack bool, err error) {
	live := r.namespace.Claim(c.Name)
	if r.isDisplaced(c) && live.DeletionTimestamp == nil {
		old, err := r.oldVolume(ctx, c)
		if err != nil {
			return false, err
		}
		// Without its old volume, the restored data is better than none.
		if old == nil && c.oldVolume() != "" && c.isNew(live) {
			r.Lost = append(r.Lost, c.Name)
			return true, nil
		}
		return false, engines.Delete(ctx, r.run.Client, live)
	}
	if r.isDisplaced(c) {
		return false, nil
	}
	// The new volume must not be waiting for the next claim of this name.
	if promised, err := r.newVolume(ctx, c); err != nil {
		return false, err
	} else if promised != nil {
		if err := r.edit(ctx, promised, func() { staging.Withdraw(promised) }); err != nil {
			return false, err
		}
	}
	volume, err := r.oldVolume(ctx, c)
	switch {
	case err != nil:
		return false, err
	case volume != nil:
		return r.bind(ctx, r.oldClaimFor(c, volume), volume)
	case c.oldVolume() != "":
		r.Lost = append(r.Lost, c.Name)
	case c.Old != nil && live == nil:
		return false, client.IgnoreAlreadyExists(r.run.Client.Create(ctx, r.oldClaimFor(c, nil), fieldOwner))
	}
	return true, nil
}

// restart starts the workloads again, and gives them ReadyTimeout to come up.
func (r *restore) restart(ctx context.Context) (engines.Result, error) {
	isGoing, err := r.isNamespaceGoing(ctx)
	if isGoing || err != nil {
		return steps.Done("the namespace is being deleted"), err
	}
	awaited, err := r.startWorkloads(ctx)
	if err != nil {
		return engines.Result{}, err
	}
	isWanted := r.run.Target != nil && r.run.Target.DeletionTimestamp == nil
	if patience := r.readyTimeLeft(); len(awaited) > 0 && patience > 0 && isWanted {
		waiting := steps.Wait("the old volumes are back; waiting for %s to be ready", claims.Join(awaited))
		waiting.RecheckAfter = patience
		return waiting, nil
	}
	r.NotReady = awaited
	return steps.Done("the workloads are started"), nil
}

// resetReclaimPolicies returns their own reclaim policies to the old volumes that have their claims again.
func (r *restore) resetReclaimPolicies(ctx context.Context) (engines.Result, error) {
	for _, c := range r.Claims {
		volume, err := r.oldVolume(ctx, c)
		if err != nil {
			return engines.Result{}, err
		}
		if volume != nil && volume.Annotations[retainedAnnotation] == r.run.Operation.Name {
			live := r.namespace.Claim(c.Name)
			if live == nil || live.DeletionTimestamp != nil || live.UID != volume.Spec.ClaimRef.UID {
				r.Lost = append(r.Lost, c.Name)
				continue
			}
			// A deposed leader may be about to delete the claim. This write makes that fail.
			err := r.edit(ctx, live, func() {
				metav1.SetMetaDataAnnotation(&live.ObjectMeta, givenBackAnnotation, string(r.run.Operation.UID))
			})
			if err == nil {
				err = r.stopRetaining(ctx, volume, c.Old.Policy)
			}
			if err != nil {
				return engines.Result{}, err
			}
		}
		r.Retained = slices.DeleteFunc(r.Retained, func(name string) bool { return name == c.oldVolume() })
	}
	_, err := r.setExpiry(ctx)
	return steps.Done("the old volumes are as they were"), err
}

// describeWayBack says how things are left.
func (r *restore) describeWayBack() engines.Result {
	message := "The application is on the data that it had"
	if r.startsInstance() {
		message = "The namespace is as it was"
	}
	if len(r.Lost) > 0 {
		message = fmt.Sprintf("Someone deleted or took %s or the old %s; any other claim is on the data that it had",
			claims.Join(r.Lost), engines.Plural(len(r.Lost), "volume", "volumes"))
	}
	if len(r.NotReady) > 0 {
		message += "; not ready yet: " + claims.Join(r.NotReady)
	}
	if r.Exposed && r.parameters.UndoOperation != "" {
		message += "; it was started on the volumes that Restore " + r.parameters.UndoOperation + " retains, and may have written to them"
	}
	if len(r.Retained) > 0 {
		message += "; what was written during the restore is on " + claims.Join(r.Retained)
	}
	return steps.Done("%s", message)
}
