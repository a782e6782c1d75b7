apiVersion: v1
kind: ServiceAccount
metadata: {name: tenant, namespace: default}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: neighbour, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bench}
rules:
  - apiGroups: [apps.vworkspace.io, apps.baseline.test]
    resources: [applicationinstances, applicationinstances/status]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [ops.vworkspace.io, ops.baseline.test]
    resources: [operations, operations/runcommand]
    verbs: [get, list, watch, create, update, patch, delete, cancel]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bench}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bench}
subjects:
  - {kind: ServiceAccount, name: tenant, namespace: default}
  - {kind: ServiceAccount, name: neighbour, namespace: default}
