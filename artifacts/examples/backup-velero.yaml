# Backs up the namespace of instance blog, with the files of its volumes.
# The instance needs the annotation ops.vworkspace.io/backup: velero.
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: nightly
spec:
  type: Backup
  engine: velero
  targetRef:
    name: blog
  parameters:
    ttl: 30d
    defaultVolumesToFsBackup: true
