# What the controller needs for ApplicationInstances and gated namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:instances
rules:
  # patch removes the finalizer.
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [list, watch, patch]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/status]
    verbs: [update]
  - apiGroups: [apps.vworkspace.io]
    resources: [catalogentries]
    verbs: [list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [clusters, operations]
    verbs: [list, watch]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [ocirepositories, helmrepositories]
    verbs: [list, watch, create, patch, delete]
  # Flux leaves the HelmChart of a release that is uninstalled with its data kept.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts]
    verbs: [list, watch, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  # Only the metadata of Secrets is watched. One that holds values is read when it changes.
  - apiGroups: [""]
    resources: [namespaces, secrets]
    verbs: [get, list, watch]
  # Values, integrations' fragments and inventories.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  # Health is read from these. Patch stops and starts them.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch, patch]
  # Delete replaces a Pod that is stuck on a failed revision, or that started with a regenerated password.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  # Only an Event says why a Pod was refused, or can't mount a volume.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Patch marks a claim to be kept. A cluster may ask for delete from whoever changes an object's owners.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch, delete]
  # An uninstall that keeps data, and the care of kept Secrets, need Helm's rights and no more.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [vworkspace-deployer]
    verbs: [impersonate]
  # status.endpoints
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes]
    verbs: [list, watch]
  # The two accounts of a gated namespace. Server-side apply lets even create be limited by name.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [vworkspace-deployer, vworkspace-operation-runner]
    verbs: [get, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [vworkspace-deployer, vworkspace-operation-runner]
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: ["vworkspace:deployer", "vworkspace:operation-runner"]
    verbs: [bind]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:instances
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:controller:instances
subjects:
  - kind: ServiceAccount
    namespace: vworkspace-system
    name: vworkspace-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: vworkspace:controller:leader-election
  namespace: vworkspace-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [vworkspace-controller]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: vworkspace:controller:leader-election
  namespace: vworkspace-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: vworkspace:controller:leader-election
subjects:
  - kind: ServiceAccount
    namespace: vworkspace-system
    name: vworkspace-controller
