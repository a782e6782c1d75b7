# The logs of removed Pods and the plans of Upgrades, which the controller keeps in Secrets of its own namespace, and the API server serves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:kept-logs
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # A finished Operation's Pod is removed when it holds up the deletion of a claim.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:kept-logs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vworkspace:controller:kept-logs"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-controller, namespace: vworkspace-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vworkspace:controller:kept-logs
  namespace: vworkspace-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vworkspace:controller:kept-logs
  namespace: vworkspace-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "vworkspace:controller:kept-logs"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-controller, namespace: vworkspace-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vworkspace:apiserver:kept-logs
  namespace: vworkspace-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vworkspace:apiserver:kept-logs
  namespace: vworkspace-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "vworkspace:apiserver:kept-logs"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-apiserver, namespace: vworkspace-system}
