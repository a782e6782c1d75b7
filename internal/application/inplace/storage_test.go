package inplace_test

import (
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims"
	ct "github.com/vworkspace-io/vworkspace-apiserver/internal/application/claims/claimstest"
)

func directoryOf(volume *corev1.PersistentVolume) string {
	return volume.Spec.CSI.VolumeAttributes["subDir"]
}

func (c *cluster) directory(claim *corev1.PersistentVolumeClaim) string {
	return directoryOf(c.volume(claim.Spec.VolumeName))
}

func (c *cluster) volumes() []corev1.PersistentVolume {
	var all corev1.PersistentVolumeList
	c.Must(c.Client.List(c.T.Context(), &all))
	return all.Items
}

// reclaim deals with the volumes that have no claim, and returns all volumes as they were before.
func (c *cluster) reclaim(all []corev1.PersistentVolumeClaim) []corev1.PersistentVolume {
	volumes := c.volumes()
	for _, volume := range volumes {
		ref, phase := volume.Spec.ClaimRef, corev1.VolumeReleased
		switch {
		case ref == nil || ref.UID == "":
			phase = corev1.VolumeAvailable
		case slices.ContainsFunc(all, func(claim corev1.PersistentVolumeClaim) bool { return claim.UID == ref.UID }):
			continue
		case volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
			c.Must(c.Client.Delete(c.T.Context(), &volume))
			delete(c.data, directoryOf(&volume))
			continue
		}
		if volume.Status.Phase != phase {
			volume.Status.Phase = phase
			c.updateStatus(&volume)
		}
	}
	return volumes
}

// bind protects, provisions and binds claims.
func (c *cluster) bind(all []corev1.PersistentVolumeClaim, volumes []corev1.PersistentVolume) {
	for _, claim := range all {
		switch {
		case claim.DeletionTimestamp != nil:
			isHeld := claim.Namespace == ct.Namespace && slices.ContainsFunc(c.namespace.Pods, func(pod corev1.Pod) bool {
				return pod.Spec.NodeName != "" && slices.Contains(claims.Mounted(pod.Spec), claim.Name)
			})
			if !isHeld {
				claim.Finalizers = nil
				c.update(&claim)
			}
		case claim.Status.Phase == corev1.ClaimBound && claim.Finalizers == nil:
			claim.Finalizers = []string{"kubernetes.io/pvc-protection"}
			c.update(&claim)
		case claim.Status.Phase != corev1.ClaimBound:
			if volume := c.volumeFor(&claim, volumes); volume != nil {
				volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
				claim.Spec.VolumeName, claim.Finalizers = volume.Name, []string{"kubernetes.io/pvc-protection"}
				c.update(volume)
				c.update(&claim)
				claim.Status.Phase, volume.Status.Phase = corev1.ClaimBound, corev1.VolumeBound
				c.updateStatus(volume)
				c.updateStatus(&claim)
			}
		}
	}
}

// volumeFor chooses as Kubernetes does: a volume that is promised to the claim, or else a free one, or else a new one.
func (c *cluster) volumeFor(claim *corev1.PersistentVolumeClaim, volumes []corev1.PersistentVolume) *corev1.PersistentVolume {
	for _, volume := range volumes {
		ref := volume.Spec.ClaimRef
		isPromised := ref != nil && ref.UID == "" && ref.Namespace == claim.Namespace && ref.Name == claim.Name
		isWanted := claim.Spec.VolumeName == "" || claim.Spec.VolumeName == volume.Name
		if isWanted && (isPromised || ref == nil) && volume.Status.Phase == corev1.VolumeAvailable {
			return c.volume(volume.Name)
		}
	}
	class := get[storagev1.StorageClass](c, "", ptr.Deref(claim.Spec.StorageClassName, "fast"))
	waitsForNode := class.VolumeBindingMode != nil && claim.Annotations["volume.kubernetes.io/selected-node"] == ""
	if claim.Spec.VolumeName != "" || c.outOfSpace || waitsForNode {
		return nil
	}
	name := "pvc-" + string(claim.UID)
	directory, affinity := name, "null"
	if c.directoryOf != nil {
		directory = c.directoryOf(claim)
	}
	if c.zone != "" {
		affinity = inZone(c.zone)
	}
	c.Add(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {persistentVolumeReclaimPolicy: Delete,
  storageClassName: %[5]s, capacity: {storage: %[2]s}, accessModes: [ReadWriteMany], nodeAffinity: %[3]s,
  csi: {driver: csi.example.com, volumeHandle: %[1]s, volumeAttributes: {subDir: %[4]s}}}}`,
		name, claim.Spec.Resources.Requests.Storage(), affinity, directory, class.Name))
	c.data[directory] += ""
	if source := claim.Spec.DataSource; source != nil {
		imported := get[snapshotv1.VolumeSnapshot](c, claim.Namespace, source.Name)
		if name := imported.Spec.Source.VolumeSnapshotContentName; name != nil {
			c.data[directory] = *get[snapshotv1.VolumeSnapshotContent](c, "", *name).Spec.Source.SnapshotHandle
		} else {
			c.data[directory] = backedUp + *imported.Spec.Source.PersistentVolumeClaimName
		}
	}
	return c.volume(name)
}

func inZone(zone string) string {
	return fmt.Sprintf("{required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [%s]}]}]}}", zone)
}
