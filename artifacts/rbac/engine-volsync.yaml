apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:engine-volsync
rules:
  - apiGroups: [volsync.backube]
    resources: [replicationsources, replicationdestinations]
    verbs: [get, list, watch, create, delete]
  # Delete is for the claim of a restore that did not finish, and the cache of a backup that did.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, create, delete]
  # To find an application's claims.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list]
  # The record of the Backups to each repository.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch]
  # To shape and place a mover.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list]
  # To say why a mover doesn't start, or fails.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots, volumesnapshotclasses]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:engine-volsync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:controller:engine-volsync
subjects:
  - kind: ServiceAccount
    name: vworkspace-controller
    namespace: vworkspace-system
