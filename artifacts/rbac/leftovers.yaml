# What the controller needs to remove staged volumes that have outlived their Operation, and retained ones whose time has passed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:leftovers
rules:
  # The admission policy vworkspace-staging-guard keeps create and delete to staging namespaces.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, delete]
  # Patch hands a volume to its provisioner to delete. Delete is for one whose storage another volume shares.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, delete]
  # The Pods of a staging namespace hold its claims.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  # A snapshot that was imported for staging. Patch makes sure that the backup's data stays.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [list, watch, patch, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:leftovers
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:controller:leftovers
subjects:
  - kind: ServiceAccount
    name: vworkspace-controller
    namespace: vworkspace-system
