# What the controller needs to keep RestorePoints in step with the engines' backups.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:restore-points
rules:
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/status]
    verbs: [update]
  # A backup can't be restored while its location is unavailable.
  - apiGroups: [velero.io]
    resources: [backupstoragelocations]
    verbs: [list, watch]
  # Patch notes a pin.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [patch]
  # The record of the Backups to each restic repository.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:restore-points
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vworkspace:controller:restore-points"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-controller, namespace: vworkspace-system}
