# What revisions and guarded edits need. A ControllerRevision keeps the chart and the values of a revision.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:revisions
rules:
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch, create, delete, deletecollection]
  # An Upgrade reads the held edit, and moves status.heldEdit.released.
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/status]
    verbs: [patch]
  # The Upgrade of an edit that is replaced or taken back while it waits.
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/upgrade]
    verbs: [cancel]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:controller:revisions
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vworkspace:controller:revisions"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-controller, namespace: vworkspace-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:apiserver:revisions
rules:
  # An Upgrade's toRevision is checked at admission.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: vworkspace:apiserver:revisions
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "vworkspace:apiserver:revisions"}
subjects:
  - {kind: ServiceAccount, name: vworkspace-apiserver, namespace: vworkspace-system}
