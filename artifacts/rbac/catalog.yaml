# The controller lists the versions of each CatalogEntry's chart in its status.
# The Secrets that entries name are in its own namespace, where kept-logs.yaml lets it read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:catalog
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [catalogentries]
    verbs: [list, watch]
  - apiGroups: [apps.vworkspace.io]
    resources: [catalogentries/status]
    verbs: [update]
  # The Cluster says where plain HTTP is allowed.
  - apiGroups: [ops.vworkspace.io]
    resources: [clusters]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:catalog
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vworkspace:controller:catalog"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-controller, namespace: vworkspace-system}
