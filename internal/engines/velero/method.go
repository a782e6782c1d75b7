package velero

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	opsv1alpha1 "github.com/vworkspace-io/vworkspace-apiserver/pkg/apis/ops/v1alpha1"
)

// Velero lets a Pod's annotations choose between a snapshot and a file copy, and a volume's own files can empty a file copy.
// A tenant must not have that say in the platform's Backups. So a volume policy overrules the annotations that
// are there at the start, and a volume that they have had taken the other way all the same counts as missed.

// fixedMethodAnnotation marks a Backup whose parameters alone say how the target's volumes are taken.
const fixedMethodAnnotation = "ops.vworkspace.io/fixed-method"

// Why a volume that Velero has stored is not counted.
const (
	whyCopyIsNotCounted = "a Pod's annotation " + optInAnnotation + " had its files copied, where the FleetOperation asks for a snapshot; " +
		"remove the annotation, or set defaultVolumesToFsBackup in the FleetOperation"
	whyOptOutIsNotCounted = "a Pod's annotation " + optOutAnnotation + " kept its files from being copied, as the FleetOperation asks; " +
		"remove the annotation"
)

func isOfFleet(op *opsv1alpha1.Operation) bool {
	return op.Status.Admitted.Fleet != nil
}

func hasFixedMethod(object metav1.ObjectMeta) bool {
	return object.Annotations[fixedMethodAnnotation] == "true"
}

// overrulingMember returns the value of memberLabel that undoes the Pods' choice for a claim, or nothing if none is needed or would help.
func (s *selection) overrulingMember(claim string) string {
	if isTrue(s.DefaultVolumesToFsBackup) {
		if isOptedOut(s.namespace.Pods, claim) {
			return memberByFiles
		}
		return ""
	}
	volume := s.volumes[claim]
	canSnapshot := !isFalse(s.SnapshotVolumes) && volume != nil && volume.Spec.CSI != nil
	if canSnapshot && slices.ContainsFunc(s.namespace.Pods, func(pod corev1.Pod) bool { return volumeForFiles(&pod, claim, false) != "" }) {
		return memberBySnapshot
	}
	return ""
}

// isOptedOut reports whether a Pod that could offer a claim's files has an annotation that withholds them.
func isOptedOut(pods []corev1.Pod, claim string) bool {
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
			isOfClaim := volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim
			return isOfClaim && listsVolume(&pod, optOutAnnotation, volume.Name) && mountsVolume(&pod, volume.Name)
		})
	})
}

// isUnaskedCopy reports whether a transfer is a file-system copy in a Backup that asks for snapshots.
// Velero writes its own default for defaultVolumesToFsBackup into the spec when it begins.
func isUnaskedCopy(spec backupSpec, t transfer) bool {
	return t.Kind == podVolumeBackupKind.Kind && !isTrue(spec.DefaultVolumesToFsBackup) && !isFalse(spec.SnapshotVolumes)
}

// discountOtherMethods takes back the credit for those of the claims that were not taken as the Backup asks.
func (a *audit) discountOtherMethods(names []string) {
	a.discounted = map[string]string{}
	for _, name := range names {
		copied := slices.IndexFunc(a.transfers, func(t transfer) bool { return t.Kind == podVolumeBackupKind.Kind && t.source().Name == name })
		switch {
		case copied >= 0 && isUnaskedCopy(a.spec, a.transfers[copied]):
			a.discounted[name] = whyCopyIsNotCounted
		case copied < 0 && isTrue(a.spec.DefaultVolumesToFsBackup) && isOptedOut(a.namespace.Pods, name):
			a.discounted[name] = whyOptOutIsNotCounted
		default:
			continue
		}
		a.captured.Delete(name)
	}
}
