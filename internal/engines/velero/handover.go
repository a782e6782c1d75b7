package velero

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/base/edit"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/steps"
	appsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/apps/v1alpha1"
)

// handover takes the steps of a stagedRestore: it fills volumes, and hands them to the claims that Velero restores.
type handover struct {
	*stagedRestore
	restore restore
	run     engines.Run
}

func (h handover) stager() stager {
	return stager{h.restore.velero}
}

func (h handover) stage(ctx context.Context) (engines.Result, error) {
	if err := h.Area.Open(ctx, h.run); err != nil {
		return engines.Result{}, err
	}
	return h.stager().fill(ctx, h.run, &h.Files, h.Area)
}

func (h handover) discard(ctx context.Context) (engines.Result, error) {
	if result, err := h.stager().Dismantle(ctx, h.run, h.Area); err != nil || result.Outcome == engines.Running {
		return result, err
	}
	left, err := staging.Discard(ctx, h.run.Client, h.run.Operation.UID)
	if err != nil || len(left) > 0 {
		return h.await("waiting for the removal of %s", claims.Join(left)), err
	}
	return steps.Done("Nothing that was staged is left"), nil
}

func (h handover) await(format string, args ...any) engines.Result {
	result := steps.Wait(format, args...)
	result.WakeOn = h.Area.Watches(h.run)
	return result
}

// reserve frees the volumes of their staged claims, and promises each to the application's.
func (h handover) reserve(ctx context.Context) (engines.Result, error) {
	if result, err := h.stager().Dismantle(ctx, h.run, h.Area); err != nil || result.Outcome == engines.Running {
		return result, err
	}
	left, err := staging.Close(ctx, h.run.Client, h.run.Operation.UID)
	if err != nil || len(left) > 0 {
		return h.await("waiting for the new volumes to be free"), err
	}
	volumes, err := staging.Staged(ctx, h.run)
	if err != nil {
		return engines.Result{}, err
	}
	h.Objects.Volumes = map[string]string{}
	return h.Area.Each(func(v staging.Volume) (engines.Result, error) {
		volume, key := volumes[v.Claim], client.ObjectKey{Namespace: h.run.Operation.Namespace, Name: v.Claim}
		if volume == nil {
			return engines.Vanished("the new volume of claim", v.Claim), nil
		}
		h.Objects.Volumes[v.Claim] = volume.Name
		if ref := volume.Spec.ClaimRef; ref != nil && ref.Namespace == key.Namespace && ref.Name == key.Name && ref.UID != "" {
			return steps.Done("a StatefulSet has created the claim"), nil
		}
		if isAvailable, err := staging.Promise(ctx, h.run.Client, volume, key); err != nil || !isAvailable {
			return h.await("waiting for the new volumes to be free"), err
		}
		// From here on the policy is left to Velero, which gives the volume that of the old one.
		return steps.Done("reserved"), editVolume(ctx, h.run, volume, func() {
			volume.Spec.PersistentVolumeReclaimPolicy = staging.ProvisionedPolicy(volume)
		})
	})
}

func editVolume(ctx context.Context, run engines.Run, volume *corev1.PersistentVolume, change func()) error {
	return edit.Object(ctx, run.Client, volume, change, client.FieldOwner(appsv1alpha1.ManagedByOperator))
}

// request asks Velero for the objects, with each staged claim on its volume.
func (h handover) request(ctx context.Context) (engines.Result, error) {
	var rules []rule
	for _, volume := range h.Area.Volumes {
		rules = append(rules, rule{named(claimsResource, volume.Claim), []patch{set("/spec", h.claimFor(volume).Spec)}})
	}
	for _, pod := range h.Pods {
		// Velero looks for a Pod's copies under the namespace that the rules leave, and then sets the right one.
		withoutCopies := rule{named(podsResource, pod), []patch{
			{Operation: "remove", Path: "/spec/initContainers/0"}, set("/metadata/namespace", nowhere),
		}}
		withoutCopies.Conditions.Matches = hasWaitContainer
		rules = append(rules, withoutCopies)
	}
	result, err := h.restore.start(ctx, h.run, h.Objects, rules)
	if result.Outcome == engines.Running {
		result.Outcome = engines.Succeeded
	}
	return result, err
}

// claimFor returns the recorded claim, on its new volume.
func (h handover) claimFor(volume staging.Volume) *corev1.PersistentVolumeClaim {
	claim := h.Files.claim(volume.Claim).New(h.run.Operation.Namespace, volume.Claim, h.run.Labels())
	claim.Spec.VolumeName, claim.Spec.StorageClassName = h.Objects.Volumes[volume.Claim], &volume.Class
	return claim
}

func (h handover) awaitObjects(ctx context.Context) (engines.Result, error) {
	object, err := find[restoreObject](ctx, h.restore.velero, h.run.Client, restoreKind, h.run.ObjectName())
	if err != nil {
		return engines.Result{}, err
	}
	if object != nil && object.Status.Phase == phaseCompleted {
		if failure, err := h.createUnselectedClaims(ctx); failure != nil || err != nil {
			return orNothing(failure), err
		}
	}
	return h.noteVerdict(h.restore.observe(ctx, h.run, h.Objects))
}

// createUnselectedClaims creates those that no selector matches, and that no restored Pod has brought back.
func (h handover) createUnselectedClaims(ctx context.Context) (*engines.Result, error) {
	for _, volume := range h.Area.Volumes {
		claim := h.claimFor(volume)
		err := h.run.Client.Get(ctx, client.ObjectKeyFromObject(claim), &corev1.PersistentVolumeClaim{})
		if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading claim %s: %w", claim.Name, err)
		}
		if err != nil {
			if failure, err := claims.Create(ctx, h.run, claim); failure != nil || err != nil {
				return failure, err
			}
		}
	}
	return nil, nil
}

func (h handover) stopObjects(ctx context.Context) (engines.Result, error) {
	return h.noteVerdict(h.restore.stopRestore(ctx, h.run, h.Objects))
}

func (h handover) noteVerdict(result engines.Result, err error) (engines.Result, error) {
	if result.Outcome == engines.Succeeded {
		h.Reason, h.Verdict = result.Reason, result.Message
	}
	return result, err
}

// release leaves the volumes to their claims.
func (h handover) release(ctx context.Context) (engines.Result, error) {
	for _, name := range slices.Sorted(maps.Values(h.Objects.Volumes)) {
		var volume corev1.PersistentVolume
		err := h.run.Client.Get(ctx, client.ObjectKey{Name: name}, &volume)
		if err == nil {
			err = editVolume(ctx, h.run, &volume, func() { staging.Unmark(&volume) })
		}
		if client.IgnoreNotFound(err) != nil {
			return engines.Result{}, fmt.Errorf("releasing volume %s: %w", name, err)
		}
	}
	return engines.Report(engines.Succeeded, h.Reason, "%s", h.Verdict), h.restore.deleteRules(ctx, h.run.Client, h.run.ObjectName())
}
