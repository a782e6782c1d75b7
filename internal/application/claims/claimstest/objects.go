package claimstest

import "fmt"

// NamespaceObject is a namespace whose UID is its name and "-uid".
func NamespaceObject(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, uid: %[1]s-uid}}`, name)
}

// Instance is an instance with a release of its name, at chart version 1.0.0 and on its way to 2.0.0.
func Instance(name string) string {
	return fmt.Sprintf(`{apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, metadata: {name: %s},
  spec: {chart: {name: wiki, version: 2.0.0}, release: {name: %[1]s}}, status: {deployedVersion: 1.0.0}}`, name)
}

// Release is the labels that Flux gives a release's objects.
func Release(name string) string {
	return fmt.Sprintf("helm.toolkit.fluxcd.io/name: %s, helm.toolkit.fluxcd.io/namespace: %s", name, Namespace)
}

// PendingClaim is a claim without a volume.
func PendingClaim(name, labels string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, labels: {%s}}, status: {phase: Pending}}`, name, labels)
}

// Claim is a claim of 1Gi in class fast, and the CSI volume that it is bound to.
func Claim(name, labels string) string {
	return boundClaim(name, labels) + "\n---\n" + Volume(name)
}

// LocalClaim is Claim on a volume that no CSI driver serves.
func LocalClaim(name, labels string) string {
	return boundClaim(name, labels) + "\n---\n" + fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {local: {path: /mnt}}}`, name)
}

func boundClaim(name, labels string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim,
  metadata: {name: %s, labels: {%s}, annotations: {meta.helm.sh/release-name: app, pv.kubernetes.io/bind-completed: "yes"}},
  spec: {volumeName: %[1]s, storageClassName: fast, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}},
  status: {phase: Bound}}`, name, labels)
}

// Volume is a CSI volume.
func Volume(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {csi: {driver: csi.example.com, volumeHandle: %[1]s}}}`, name)
}

// Binding is the patch that binds a claim to the volume of its name.
func Binding(name string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {volumeName: %[1]s}, status: {phase: Bound}}`, name)
}

// LazyClass is class fast, binding only for a Pod.
const LazyClass = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, volumeBindingMode: WaitForFirstConsumer}`

// SnapshotClass is the default VolumeSnapshotClass of Volume's driver. Every World has it.
const SnapshotClass = `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass, driver: csi.example.com,
  metadata: {name: usual, annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}}}`

// Deployment mounts a claim as user 1000.
func Deployment(name, labels, claim string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, labels: {%s}}, spec: {selector: {matchLabels: {workload: %[1]s}},
  template: {spec: {securityContext: {runAsUser: 1000, fsGroup: 2000}, volumes: [{name: data, persistentVolumeClaim: {claimName: %[3]s}}]}}}}`, name, labels, claim)
}

// StatefulSet has two replicas, each with a claim data-<name>-<ordinal> of 5Gi.
func StatefulSet(name, labels string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %s, labels: {%s}}, spec: {replicas: 2, selector: {matchLabels: {workload: %[1]s}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {resources: {requests: {storage: 5Gi}}}}]}}`, name, labels)
}

// Pod is the running Pod <workload>-pod, which mounts a claim as its volume data.
func Pod(workload, claim, annotations string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s-pod, uid: %[1]s-pod-uid, labels: {workload: %[1]s}, annotations: {%[3]s},
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %[1]s, uid: owner, controller: true}]},
  spec: {containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}],
    volumes: [{name: data, persistentVolumeClaim: {claimName: %[2]s}}]}, status: {phase: Running}}`, workload, claim, annotations)
}
