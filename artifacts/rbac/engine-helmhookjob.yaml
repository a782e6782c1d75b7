apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:engine-helmhookjob
rules:
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get]
  # Helm keeps a release, with its hooks, in a Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # The hook's Job is created as the namespace's deployer.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [vworkspace-deployer]
    verbs: [impersonate]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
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
  name: vworkspace:controller:engine-helmhookjob
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:controller:engine-helmhookjob
subjects:
  - kind: ServiceAccount
    name: vworkspace-controller
    namespace: vworkspace-system
