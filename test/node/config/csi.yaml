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
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{.WaitingStorageClass}}
provisioner: {{.Driver}}
volumeBindingMode: WaitForFirstConsumer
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
