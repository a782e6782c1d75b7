# Takes a CSI snapshot of each claim of instance blog, and deletes them with this Operation.
# The instance needs the annotation ops.vworkspace.io/snapshot: snapshot.
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: before-import
spec:
  type: Backup
  engine: snapshot
  targetRef:
    name: blog
  deletionPolicy: Delete
