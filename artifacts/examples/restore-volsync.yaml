# Restores the snapshot before the newest one of backup-volsync.yaml into a new claim.
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: look-back
spec:
  type: Restore
  engine: volsync
  targetRef:
    name: blog
  parameters:
    pvc: blog-files-earlier
    repository:
      secretName: blog-files-restic
    previous: 1
