apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: {{.Driver}}
spec:
  attachRequired: false
  fsGroupPolicy: File
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{.StorageClass}}
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: {{.Driver}}
volumeBindingMode: Immediate
allowVolumeExpansion: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{.WaitingStorageClass}}
provisioner: {{.Driver}}
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{.RoundedStorageClass}}
provisioner: {{.Driver}}
volumeBindingMode: Immediate
allowVolumeExpansion: true
parameters:
  roundTo: "67108864"
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{.NamedStorageClass}}
provisioner: {{.Driver}}
volumeBindingMode: Immediate
parameters:
  subDir: ${pvc.metadata.name}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: {{.SnapshotClass}}
  annotations:
    snapshot.storage.kubernetes.io/is-default-class: "true"
  labels:
    velero.io/csi-volumesnapshot-class: "true"
driver: {{.Driver}}
deletionPolicy: Delete
