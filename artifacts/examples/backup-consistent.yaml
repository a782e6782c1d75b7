# Stops instance blog while its snapshots are cut, so that all of its volumes are of one moment.
# The instance needs the annotation ops.vworkspace.io/snapshot: snapshot.
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: at-rest
spec:
  type: Backup
  engine: snapshot
  targetRef:
    name: blog
  parameters:
    quiesce:
      enabled: true
      mode: Stop
