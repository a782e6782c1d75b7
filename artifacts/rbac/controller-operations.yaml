# What the controller needs to run the life cycle of Operations, whatever their engine.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:operations
rules:
  # patch removes the finalizer and a child's owner, and delete serves the TTL. A child is
  # created under delegate, which has the server check the rights of its parent's requester too.
  - apiGroups: [ops.vworkspace.io]
    resources: [operations]
    verbs: [get, list, watch, create, patch, delete, delegate]
  - apiGroups: [ops.vworkspace.io]
    resources:
      - operations/backup
      - operations/restore
      - operations/upgrade
      - operations/migration
      - operations/runcommand
      - operations/runbook
    verbs: [create, update, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/status]
    verbs: [update]
  # Engines' objects name their Operation as an owner.
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/finalizers]
    verbs: [update]
  - apiGroups: [ops.vworkspace.io]
    resources: [operationschedules]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [operationschedules/status]
    verbs: [update]
  - apiGroups: [ops.vworkspace.io]
    resources: [clusters]
    verbs: [list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [clusters/status]
    verbs: [patch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:operations
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:controller:operations
subjects:
  - kind: ServiceAccount
    namespace: vworkspace-system
    name: vworkspace-controller
---
# The start of an Operation that takes a slot or a turn is announced in one Lease.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vworkspace:controller:starts
  namespace: vworkspace-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [vworkspace-starts]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vworkspace:controller:starts
  namespace: vworkspace-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: vworkspace:controller:starts
subjects:
  - kind: ServiceAccount
    namespace: vworkspace-system
    name: vworkspace-controller
