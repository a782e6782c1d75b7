# Copies one claim of instance blog to the restic repository in Secret blog-files-restic,
# which holds RESTIC_REPOSITORY, RESTIC_PASSWORD and the store's credentials.
# The instance needs the annotation ops.vworkspace.io/replicate: volsync.
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: offsite
spec:
  type: Backup
  engine: volsync
  targetRef:
    name: blog
  parameters:
    pvc: blog-files
    repository:
      secretName: blog-files-restic
    retain:
      last: "3"
      daily: 7
