# One line for each write of the controller's.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources: [{group: "", resources: [events]}, {group: events.k8s.io}, {group: coordination.k8s.io}]
  - level: Metadata
    users: ["system:serviceaccount:vworkspace-system:vworkspace-controller"]
    verbs: [create, update, patch, delete, deletecollection]
