apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:engine-job
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch]
  # Delete is for Pods that outlive their owner.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  # Only an Event says why a Pod was refused, or can't mount a volume.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:engine-job
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:controller:engine-job
subjects:
  - kind: ServiceAccount
    name: vworkspace-controller
    namespace: vworkspace-system
