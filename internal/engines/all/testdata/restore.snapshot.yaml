parameters: {volumeSnapshotName: nightly}
objects:
  - apiVersion: snapshot.storage.k8s.io/v1
    kind: VolumeSnapshot
    metadata: {namespace: tenant, name: nightly}
    spec: {source: {persistentVolumeClaimName: data}}
    status: {readyToUse: true, restoreSize: 1Gi}
