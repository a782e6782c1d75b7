# The helm engine changes an instance's chart version and inline values.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:engine:helm
rules:
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [patch]
  # An Upgrade is held to policy again as it starts.
  - apiGroups: [apps.vworkspace.io]
    resources: [catalogentries]
    verbs: [list]
  - apiGroups: [ops.vworkspace.io]
    resources: [clusters]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:engine:helm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:engine:helm
subjects:
  - kind: ServiceAccount
    namespace: vworkspace-system
    name: vworkspace-controller
