# Any image with a shell.
image: ""
# By default, the cluster's.
storageClass: ""
# Deployment <release>, with claim <release>-files at /data.
deployment: true
# Leaves that claim to someone else to create.
existingClaim: false
# StatefulSet <release>-db, with claim data-<release>-db-0 at /data.
statefulSet: true
# An upgrade to this chart version runs a hook that overwrites the note, and then fails.
damageAtVersion: ""
# An upgrade to this chart version runs a hook that adds ", migrated" to the note.
migrateAtVersion: ""
# At this chart version the application starts, and crashes whenever /data/visited exists. With it, Pods have $VERSION.
crashAtVersion: ""
# A Pod whose note is damaged isn't ready. The hook leaves the probe time to notice.
probe: false
