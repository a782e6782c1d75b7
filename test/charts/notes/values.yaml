# Any image with a shell.
image: ""
# By default, the cluster's.
storageClass: ""
# Deployment <release>, with claim <release>-files at /data.
deployment: true
# StatefulSet <release>-db, with claim data-<release>-db-0 at /data.
statefulSet: true
