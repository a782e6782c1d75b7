# What the controller needs to run a CatalogEntry's hooks. Whoever may write a
# CatalogEntry can therefore run commands in every instance of its chart.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:hooks
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [catalogentries]
    verbs: [list]
  # A Deployment owns its Pods through these.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  # A WebSocket is opened with GET, for which Kubernetes asks for both verbs.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:hooks
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:controller:hooks
subjects:
  - kind: ServiceAccount
    name: vworkspace-controller
    namespace: vworkspace-system
---
# Backups that pause an application take turns, by holding Leases.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vworkspace:controller:pauses
  namespace: vworkspace-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vworkspace:controller:pauses
  namespace: vworkspace-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: vworkspace:controller:pauses
subjects:
  - kind: ServiceAccount
    name: vworkspace-controller
    namespace: vworkspace-system
---
# Admission warns of a hook that would find no Pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:apiserver:hooks
rules:
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:apiserver:hooks
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:apiserver:hooks
subjects:
  - kind: ServiceAccount
    name: vworkspace-apiserver
    namespace: vworkspace-system
