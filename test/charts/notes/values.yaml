# Any image with a shell.
image: ""
# By default, the cluster's.
storageClass: ""
# Deployment <release>, with claim <release>-files at /data.
deployment: true
# StatefulSet <release>-db, with claim data-<release>-db-0 at /data.
statefulSet: true
# An upgrade to this chart version runs a hook that overwrites the note, and then fails.
damageAtVersion: ""
