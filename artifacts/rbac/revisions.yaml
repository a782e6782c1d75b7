# What revisions and guarded edits need. A ControllerRevision keeps the chart and the values of a revision.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vworkspace:controller:revisions
rules:
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, watch, create, delete]
  # An Upgrade reads the held edit, and moves status.heldEdit.released.
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances]
    verbs: [get]
  - apiGroups: [apps.vworkspace.io]
    resources: [applicationinstances/status]
    verbs: [patch]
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
