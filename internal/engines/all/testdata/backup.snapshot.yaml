parameters: {}
objects:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      namespace: tenant
      name: data
      labels: {helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: tenant}
    spec: {volumeName: volume, resources: {requests: {storage: 1Gi}}}
    status: {phase: Bound}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: volume}
    spec: {csi: {driver: csi.example.com, volumeHandle: one}, claimRef: {namespace: tenant, name: data}}
  - apiVersion: storage.k8s.io/v1
    kind: StorageClass
    metadata:
      name: default
      annotations: {storageclass.kubernetes.io/is-default-class: "true"}
    provisioner: csi.example.com
  - apiVersion: snapshot.storage.k8s.io/v1
    kind: VolumeSnapshotClass
    metadata:
      name: default
      annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}
    driver: csi.example.com
