parameters:
  repository: {secretName: restic}
  pvc: data
  capacity: 1Gi
