package velero

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/staging"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
)

// markPatience is how long a helper may take to notice that the last of its copies has completed.
const markPatience = time.Minute

// stagingState is a staging Restore that Velero has begun, and what it has made, as read at one time.
// Each claim is judged by its own evidence, since Velero's verdict also covers the neighbours' objects.
type stagingState struct {
	run       engines.Run
	area      staging.Area
	restore   *restoreObject
	transfers []transfer
	pods      map[string]*corev1.Pod
}

// follow reports on the volumes, once the Restore exists.
func (s stager) follow(
	ctx context.Context, run engines.Run, work stagePlan, area staging.Area, object *restoreObject,
) (engines.Result, error) {
	phase := object.Status.Phase
	if object.Status.waiting() || phase == phaseFailed || phase == phaseFailedValidation {
		return object.Status.resultAt(restoreKind, object.ObjectMeta, run.Clock.Now()), nil
	}
	state := stagingState{run: run, area: area, restore: object}
	var err error
	if state.transfers, err = s.transfers(ctx, run.Client, restoreKind, object.Name); err != nil {
		return engines.Result{}, err
	}
	if state.pods, err = listPods(ctx, run.Client, area.Namespace); err != nil {
		return engines.Result{}, err
	}
	// A neighbour's claim that nothing here knew of has become a placeholder of another name, and its copy would wait for ever.
	unwanted := slices.DeleteFunc(slices.Clone(state.transfers), func(t transfer) bool {
		isTarget := func(claim storedClaim) bool { return claim.Name == t.Spec.TargetVolume.PVC }
		return t.Kind != dataDownloadKind.Kind || slices.ContainsFunc(work.Claims, isTarget)
	})
	if err := cancel(ctx, run.Client, unwanted); err != nil {
		return engines.Result{}, err
	}
	result, err := area.Each(func(volume staging.Volume) (engines.Result, error) {
		switch claim := work.claim(volume.Claim); claim.Method {
		case inFiles:
			return state.files(ctx, claim, volume)
		case inSnapshot:
			return state.snapshot(ctx, volume)
		case inUpload:
			return state.download(ctx, volume)
		default:
			return state.adopt(ctx, volume)
		}
	})
	if err == nil && result.Reason == claims.ReasonVolumesMissed && object.Status.Errors > 0 {
		// Velero has stored its errors as soon as it has counted them, and its warnings are of placeholders.
		counted := status{Phase: phasePartiallyFailed, Errors: object.Status.Errors}
		return s.judge(ctx, run, restoreKind, object.ObjectMeta, counted, result, area.Namespace)
	}
	if result.Outcome == engines.Running {
		result.Reason = cmp.Or(result.Reason, reason(restoreKind, "InProgress"))
		result.WakeOn = slices.Concat(result.WakeOn, s.watchTransfers(restoreKind, object.Name),
			[]engines.Watch{{Kind: engines.PodKind, Namespace: area.Namespace}})
	}
	return result, err
}

func (s stagingState) adopt(ctx context.Context, volume staging.Volume) (engines.Result, error) {
	return s.area.Adopt(ctx, s.run, volume, client.ObjectKey{Namespace: s.area.Namespace, Name: volume.Claim})
}

// files follows the copy into a helper, until the helper has removed Velero's mark.
func (s stagingState) files(ctx context.Context, claim storedClaim, volume staging.Volume) (engines.Result, error) {
	i := slices.IndexFunc(s.transfers, func(t transfer) bool { return t.Spec.Pod.Name == claim.Pod && t.Spec.Volume == claim.Volume })
	if i < 0 {
		return s.awaitRequest(claim.Name), nil
	}
	copied, pod := s.transfers[i], s.pods[claim.Pod]
	switch {
	case copied.finished() && !copied.completed():
		return copyFailed(claim.Name, copied), nil
	case pod == nil || pod.UID != copied.Spec.Pod.UID:
		return engines.Vanished("the Pod that fills claim", claim.Name), nil
	case copied.completed() && hasWaited(pod):
		return s.adopt(ctx, volume)
	case !copied.completed() && !s.restore.Status.isCreating():
		return s.failure("Velero gave up on the files of claim %s", claim.Name), nil
	}
	if obstacle, isOverdue := obstacleOf(ctx, s.run, pod); obstacle != "" {
		result := engines.Report(engines.Running, "", "the Pod through which Velero fills claim %s %s", claim.Name, obstacle)
		result.RecheckAfter = podInterval
		if isOverdue {
			result.Outcome, result.Reason = engines.Failed, reasonPodCannotStart
		}
		return result, nil
	}
	result := copying(claim.Name)
	if last, haveEnded := s.endOfCopiesInto(pod); haveEnded {
		if result.RecheckAfter = markPatience - s.run.Clock.Since(last); result.RecheckAfter <= 0 {
			return s.failure("Velero could not finish claim %s, which may have no room left; expand it, and restore again", claim.Name), nil
		}
	}
	return result, nil
}

// endOfCopiesInto returns when the last copy into a Pod ended, if all have.
func (s stagingState) endOfCopiesInto(pod *corev1.Pod) (last time.Time, haveEnded bool) {
	for _, t := range s.transfers {
		switch ended := t.Status.CompletionTimestamp; {
		case t.Spec.Pod.UID != pod.UID:
		case ended == nil:
			return time.Time{}, false
		case ended.After(last):
			last = ended.Time
		}
	}
	return last, true
}

// snapshot provisions a volume from the snapshot that Velero has restored for a claim.
func (s stagingState) snapshot(ctx context.Context, volume staging.Volume) (engines.Result, error) {
	var pointer corev1.PersistentVolumeClaim
	key := client.ObjectKey{Namespace: s.area.Namespace, Name: pointerName(s.run, volume.Claim)}
	if err := s.run.Client.Get(ctx, key, &pointer); client.IgnoreNotFound(err) != nil {
		return engines.Result{}, fmt.Errorf("reading claim %s: %w", key, err)
	}
	// Velero creates the snapshot before it comes to the claim.
	if key.Name = pointer.Annotations[snapshotAnnotation]; key.Name == "" {
		result := s.awaitRequest(volume.Claim)
		result.WakeOn = []engines.Watch{{Kind: engines.ClaimKind, Namespace: s.area.Namespace}}
		return result, nil
	}
	return s.area.ProvisionFrom(ctx, s.run, volume, key)
}

// download follows the data mover.
func (s stagingState) download(ctx context.Context, volume staging.Volume) (engines.Result, error) {
	i := slices.IndexFunc(s.transfers, func(t transfer) bool { return t.Spec.TargetVolume.PVC == volume.Claim })
	if i < 0 {
		return s.awaitRequest(volume.Claim), nil
	}
	switch copied := s.transfers[i]; {
	case copied.finished() && !copied.completed():
		return copyFailed(volume.Claim, copied), nil
	case !copied.completed() && s.restore.Status.finished():
		return s.failure("Velero gave up on the data of claim %s", volume.Claim), nil
	case !s.restore.Status.isCreating() && copied.isNew():
		return s.awaitMover(ctx, volume.Claim)
	case !copied.completed() || !s.restore.Status.finished():
		// Velero's last step gives the volume the old one's labels and reclaim policy, which would undo the Area's marks.
		return copying(volume.Claim), nil
	}
	return s.adopt(ctx, volume)
}

// awaitMover reports on a download that has not begun. It never will if the cluster has refused its claim.
func (s stagingState) awaitMover(ctx context.Context, claim string) (engines.Result, error) {
	err := s.run.Client.Get(ctx, client.ObjectKey{Namespace: s.area.Namespace, Name: claim}, &corev1.PersistentVolumeClaim{})
	switch {
	case client.IgnoreNotFound(err) != nil:
		return engines.Result{}, fmt.Errorf("reading the staged claim %s: %w", claim, err)
	case err != nil:
		return s.failure("Velero could not create a second claim for %s", claim), nil
	}
	return engines.Report(engines.Running, "", "waiting for Velero's node agent to begin on claim %s", claim), nil
}

// awaitRequest reports on a claim for which Velero has done nothing so far.
func (s stagingState) awaitRequest(claim string) engines.Result {
	if s.restore.Status.isCreating() {
		return engines.Report(engines.Running, "", "Velero is reading the backup of claim %s", claim)
	}
	return s.failure("Velero restored no data of claim %s from Backup %s", claim, s.restore.Spec.BackupName)
}

func (s stagingState) failure(format string, args ...any) engines.Result {
	return engines.Report(engines.Failed, claims.ReasonVolumesMissed, format, args...)
}

func copying(claim string) engines.Result {
	return engines.Report(engines.Running, "", "Velero is filling a new volume for claim %s", claim)
}

func copyFailed(claim string, t transfer) engines.Result {
	return engines.Report(engines.Failed, reason(restoreKind, "PartiallyFailed"),
		"Velero could not fill a new volume for claim %s: %s", claim, cmp.Or(t.Status.Message, "its copy was cancelled"))
}
