# Not a Role, since Velero's namespace need not exist yet. Velero ignores its kinds in any other.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:engine-velero
rules:
  # Patch notes which volumes a backup holds.
  - apiGroups: [velero.io]
    resources: [backups]
    verbs: [get, list, watch, create, patch, delete]
  # Patch keeps an abandoned Restore from holding up the others.
  - apiGroups: [velero.io]
    resources: [restores]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [velero.io]
    resources: [deletebackuprequests]
    verbs: [get, list, watch, create, delete]
  # To read the warnings and errors of a Backup or a Restore.
  - apiGroups: [velero.io]
    resources: [downloadrequests]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [velero.io]
    resources: [backupstoragelocations]
    verbs: [get]
  # To keep a Backup from depending on aggregated APIs.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list]
  # The resource modifiers of a restore in place, and the volume policy of a Backup.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, delete]
  # To count the volumes that were copied, and to cancel a copy.
  - apiGroups: [velero.io]
    resources: [podvolumebackups, podvolumerestores, datauploads, datadownloads]
    verbs: [list, watch, patch]
  # Delete ends Velero's wait for a snapshot, when a Backup is cancelled.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [list]
  # Patch labels the claims that a Backup must take or leave.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
  # To find an application's claims.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:engine-velero
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:controller:engine-velero
subjects:
  - kind: ServiceAccount
    name: vworkspace-controller
    namespace: vworkspace-system
---
# Admission looks up where a backup came from, and which storage location is the default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:apiserver:engine-velero
rules:
  - apiGroups: [velero.io]
    resources: [backups, backupstoragelocations]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationtemplates]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:apiserver:engine-velero
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:apiserver:engine-velero
subjects:
  - kind: ServiceAccount
    name: vworkspace-apiserver
    namespace: vworkspace-system
