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
