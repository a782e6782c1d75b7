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
