# Restores instance blog from backup-velero.yaml, once its workloads and claims are gone.
# The instance needs the annotation ops.vworkspace.io/restore: velero.
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: restore-nightly
spec:
  type: Restore
  engine: velero
  targetRef:
    name: blog
  parameters:
    fromOperation: nightly
