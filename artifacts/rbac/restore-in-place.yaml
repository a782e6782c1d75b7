# What inPlace adds to the rights of the three engines that restore.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:restore-in-place
rules:
  # Each Restore stages its volumes in a namespace of its own.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, delete]
  # Patch retains a volume and binds it again. Delete removes the object of one whose storage must stay.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, patch, delete]
  # A snapshot is imported into the staging namespace.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots, volumesnapshotcontents]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get]
  # To provision a volume where the application can use it, and to say why that fails.
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [nodes, events]
    verbs: [list]
  # To know that the application can start again, before it is stopped.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list]
  - apiGroups: [""]
    resources: [serviceaccounts, secrets, configmaps]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  # A Job that uses a claim is waited for.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  # Delete is for the Pods that Velero fills volumes through, and for ended ones that hold a claim.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  # To stop the application and start it again.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, patch]
  # To know that a backup's chart version can still be fetched, before the application is stopped.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [ocirepositories]
    verbs: [get, list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts]
    verbs: [get, list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:restore-in-place
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:controller:restore-in-place
subjects:
  - kind: ServiceAccount
    name: vworkspace-controller
    namespace: vworkspace-system
---
# Admission warns of what would be stopped and replaced.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:apiserver:restore-in-place
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, pods, resourcequotas, limitranges]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [list]
  # What the backup holds.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list]
  - apiGroups: [velero.io]
    resources: [podvolumebackups, datauploads]
    verbs: [list]
  - apiGroups: [volsync.backube]
    resources: [replicationsources]
    verbs: [list]
  # A failed VolSync Backup may have left a partial snapshot, which a restore passes over.
  - apiGroups: [ops.vworkspace.io]
    resources: [operations]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:apiserver:restore-in-place
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:apiserver:restore-in-place
subjects:
  - kind: ServiceAccount
    name: vworkspace-apiserver
    namespace: vworkspace-system
