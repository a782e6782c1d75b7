# Creates the claims of instance blog again from backup-snapshot.yaml, once they are gone.
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: undo-import
spec:
  type: Restore
  engine: snapshot
  targetRef:
    name: blog
  parameters:
    fromOperation: before-import
