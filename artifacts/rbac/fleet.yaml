# What the controller needs to carry out FleetOperations, beside its rights on Operations and instances.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:fleet
rules:
  - apiGroups: [ops.vworkspace.io]
    resources: [fleetoperations]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [fleetoperations/status]
    verbs: [update]
  # A template may fix the version of an Upgrade.
  - apiGroups: [ops.vworkspace.io]
    resources: [operationtemplates]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources:
      - operations/backup
      - operations/restore
      - operations/upgrade
      - operations/migration
      - operations/runcommand
      - operations/runbook
    verbs: [cancel]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:fleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vworkspace:controller:fleet"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-controller, namespace: vworkspace-system}
