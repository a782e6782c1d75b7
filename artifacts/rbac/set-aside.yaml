# The API server tells administrators which former namespaces' objects it has set aside.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vworkspace:apiserver:set-aside
  namespace: vworkspace-system
rules:
  # create and patch are for server-side apply.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [vworkspace-set-aside]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vworkspace:apiserver:set-aside
  namespace: vworkspace-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "vworkspace:apiserver:set-aside"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-apiserver, namespace: vworkspace-system}
