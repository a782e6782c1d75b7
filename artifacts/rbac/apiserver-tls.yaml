# What the API server needs to issue its own certificate. The chart leaves this out under cert-manager.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:apiserver:tls
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.apps.vworkspace.io, v1alpha1.ops.vworkspace.io]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:apiserver:tls
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vworkspace:apiserver:tls"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-apiserver, namespace: vworkspace-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vworkspace:apiserver:tls
  namespace: vworkspace-system
rules:
  # create and patch bring a deleted Secret back, by server-side apply.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [vworkspace-apiserver-tls]
    verbs: [get, update, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vworkspace:apiserver:tls
  namespace: vworkspace-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "vworkspace:apiserver:tls"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-apiserver, namespace: vworkspace-system}
