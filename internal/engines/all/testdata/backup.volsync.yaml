parameters:
  repository: {secretName: restic}
  retain: {daily: 7}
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
    spec: {csi: {driver: csi.example.com, volumeHandle: one}}
  - apiVersion: snapshot.storage.k8s.io/v1
    kind: VolumeSnapshotClass
    metadata:
      name: default
      annotations: {snapshot.storage.kubernetes.io/is-default-class: "true"}
    driver: csi.example.com
