package velero

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	"github.com/vworkspace-io/vworkspace-apiserver/internal/engines"
	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// audit is which of a namespace's claims a finished Backup holds the data of.
type audit struct {
	spec      backupSpec
	namespace *claims.Namespace
	instance  string
	transfers []transfer
	captured  sets.Set[string]
	// discounted says, for each claim that was taken by another method than the Backup's, why it isn't captured.
	discounted map[string]string
	// isStopped is the target's spec.stopped.
	isStopped bool
	// candidates are the claims that Velero should have snapshotted, and snapshots how many it did.
	candidates []string
	snapshots  int
}

func (b backup) audit(ctx context.Context, run engines.Run, object *backupObject) (*audit, error) {
	namespace, err := claims.Read(ctx, run.Client, run.Operation.Namespace)
	if err != nil {
		return nil, err
	}
	transfers, err := b.transfers(ctx, run.Client, backupKind, object.Name)
	if err != nil {
		return nil, err
	}
	a := &audit{
		spec: object.Spec, namespace: namespace, instance: run.Operation.Spec.TargetRef.Name, transfers: transfers,
		captured:  sets.New[string](),
		isStopped: run.Target != nil && run.Target.Spec.Stopped,
		snapshots: object.Status.CSIVolumeSnapshotsCompleted + object.Status.VolumeSnapshotsCompleted,
	}
	for _, t := range transfers {
		if source := t.source(); t.completed() && source.Name != "" && source.Namespace == run.Operation.Namespace {
			a.captured.Insert(source.Name)
		}
	}
	if isFalse(object.Spec.SnapshotVolumes) {
		return a, nil
	}
	// Of snapshots only a number remains. They are credited if there is one for every
	// claim that could have had one: with fewer, nobody can say which was left out.
	for _, claim := range namespace.Claims {
		started := object.Status.StartTimestamp
		isLate := started != nil && started.Before(&claim.CreationTimestamp)
		if isLate || !a.takes(&claim) || a.captured.Has(claim.Name) || a.byFiles(claim.Name) {
			continue
		}
		volume, err := claims.Volume(ctx, run.Client, &claim)
		if err != nil {
			return nil, err
		}
		if volume != nil && (volume.Spec.CSI != nil || object.Status.VolumeSnapshotsCompleted > 0) {
			a.candidates = append(a.candidates, claim.Name)
		}
	}
	if a.snapshots >= len(a.candidates) {
		a.captured.Insert(a.candidates...)
	}
	return a, nil
}

// takes reports whether the Backup covers a claim's volume.
func (a *audit) takes(claim *corev1.PersistentVolumeClaim) bool {
	isSelected := len(a.spec.OrLabelSelectors) == 0 || matchesAny(a.spec.OrLabelSelectors, claim)
	return visible(claim) && isSelected
}

// byFiles reports whether Velero copies a claim file by file, if at all, and takes no snapshot of it.
func (a *audit) byFiles(name string) bool {
	if claim := a.namespace.Claim(name); claim != nil && a.spec.ResourcePolicy != nil && claim.Labels[memberLabel(a.instance)] == memberBySnapshot {
		return false
	}
	return slices.ContainsFunc(a.namespace.Pods, func(pod corev1.Pod) bool {
		return volumeForFiles(&pod, name, isTrue(a.spec.DefaultVolumesToFsBackup)) != ""
	})
}

// volumeForFiles names the volume as which a Pod asks for a claim to be copied file by file, if it does.
// Velero then takes no snapshot of the claim, even if that Pod isn't running and so nothing is copied.
func volumeForFiles(pod *corev1.Pod, claim string, byDefault bool) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil || volume.PersistentVolumeClaim.ClaimName != claim {
			continue
		}
		if byDefault && !listsVolume(pod, optOutAnnotation, volume.Name) || !byDefault && listsVolume(pod, optInAnnotation, volume.Name) {
			return volume.Name
		}
	}
	return ""
}

func listsVolume(pod *corev1.Pod, annotation, volume string) bool {
	return slices.Contains(strings.Split(pod.Annotations[annotation], ","), volume)
}

// optsIn reports whether a workload's Pods would have the claim copied file by file, if it had any.
func (a *audit) optsIn(claim string) bool {
	return slices.ContainsFunc(a.namespace.Workloads, func(w claims.Workload) bool {
		volume := w.VolumeOf(claim)
		return volume != "" && slices.Contains(strings.Split(w.PodAnnotations[optInAnnotation], ","), volume)
	})
}

// expected returns those of the application's claims whose data the Backup asks for.
func (a *audit) expected(names []string) []string {
	switch {
	case !(filters{Included: a.spec.IncludedResources, Excluded: a.spec.ExcludedResources}).keepsClaims():
		return nil
	case isFalse(a.spec.SnapshotVolumes) && !isTrue(a.spec.DefaultVolumesToFsBackup):
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !a.byFiles(name) && !a.optsIn(name) && !a.captured.Has(name) })
	}
	return names
}

func (a *audit) whyMissed(name string) string {
	claim := a.namespace.Claim(name)
	running := slices.ContainsFunc(a.namespace.Users(name), func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	asksForFiles := a.byFiles(name) || a.optsIn(name) || isTrue(a.spec.DefaultVolumesToFsBackup)
	switch {
	case a.discounted[name] != "":
		return a.discounted[name]
	case slices.ContainsFunc(a.transfers, func(t transfer) bool { return t.source().Name == name }):
		return "its copy did not complete"
	case claim == nil:
		return "it does not exist"
	case claim.DeletionTimestamp != nil:
		return "it is being deleted, and Velero passes over such a claim"
	case claim.Status.Phase != corev1.ClaimBound:
		return "it is not bound to a volume"
	case !visible(claim):
		return "it is labelled " + opsv1alpha1.ExcludeFromBackupLabel
	case !running && asksForFiles && a.isStopped:
		return "file-system backup needs a running Pod, and the instance has spec.stopped; start it, or back it up by snapshot"
	case !running && asksForFiles:
		return "file-system backup needs a running Pod that mounts it"
	case a.byFiles(name):
		return "file-system backup skipped it, as it does a hostPath or block volume, one that only an init container mounts, " +
			"and a Pod that is filtered out or was starting or ending"
	case a.isStopped && !isFalse(a.spec.SnapshotVolumes):
		return "Velero took no snapshot of it, and with spec.stopped no Pod runs for a file-system backup; " +
			"a snapshot needs a CSI volume, EnableCSI and a VolumeSnapshotClass"
	case slices.Contains(a.candidates, name):
		return fmt.Sprintf("Velero snapshotted %d of %s; it needs EnableCSI and a VolumeSnapshotClass, or set defaultVolumesToFsBackup",
			a.snapshots, engines.Count(len(a.candidates), "volume"))
	case isFalse(a.spec.SnapshotVolumes):
		return "its Pod opts out of file-system backup, and snapshotVolumes is false"
	default:
		return "it is not a CSI volume, so it has no snapshot; set defaultVolumesToFsBackup"
	}
}

// visible reports whether Velero finds a volume behind a claim.
func visible(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound && claim.DeletionTimestamp == nil && claim.Labels[opsv1alpha1.ExcludeFromBackupLabel] != "true"
}
