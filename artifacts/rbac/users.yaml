# The roles for people. Bind them with a RoleBinding in a tenant's namespace.
# None writes a status, only vworkspace:fleet-operator reads the Cluster, and only vworkspace:approver approves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/status]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationschedules]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/status, operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
  # FleetOperations have no namespace, so only a ClusterRoleBinding gives this.
  - apiGroups: [ops.vworkspace.io]
    resources: [fleetoperations]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/backup, operations/upgrade]
    verbs: [create, update, cancel, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:admin
  labels:
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/backup, operations/restore, operations/upgrade, operations/migration, operations/runcommand, operations/runbook]
    verbs: [create, update, cancel, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:operation:backup
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/backup]
    verbs: [create, update, cancel, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:operation:restore
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/restore]
    verbs: [create, update, cancel, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:operation:upgrade
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/upgrade]
    verbs: [create, update, cancel, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:operation:migration
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/migration]
    verbs: [create, update, cancel, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:operation:runcommand
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/runcommand]
    verbs: [create, update, cancel, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:operation:runbook
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, operationschedules]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/runbook]
    verbs: [create, update, cancel, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:approver
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations, fleetoperations]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/backup, operations/restore, operations/upgrade, operations/migration, operations/runcommand, operations/runbook]
    verbs: [approve]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints/manifest]
    verbs: [get]
---
# For those who run roll-outs and the platform's backups. Bind it with a ClusterRoleBinding.
# It reads no Secret, and a second person approves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:fleet-operator
rules:
  - apiGroups: [ops.vworkspace.io]
    resources: [fleetoperations, operations]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/backup, operations/restore, operations/upgrade, operations/migration, operations/runcommand, operations/runbook]
    verbs: [create, update, cancel, delete]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log, operations/plan, restorepoints/manifest]
    verbs: [get]
  - apiGroups: [ops.vworkspace.io]
    resources: [restorepoints]
    verbs: [get, list, watch, update, patch, delete, deletecollection]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get, list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/capabilities, applicationinstances/report]
    verbs: [get]
  # A preview works out whom a run would touch from the namespaces' labels and the Cluster's policy.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [clusters]
    verbs: [get, list, watch]
---
# Everyone who is signed in may see what can be installed and run.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:catalog-reader
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [catalogentries]
    verbs: [get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [operationtemplates]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:catalog-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vworkspace:catalog-reader"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
