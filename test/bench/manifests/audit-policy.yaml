# One line for each write of the controller's, and for each of its Events.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    resources: [{group: coordination.k8s.io}]
  - level: Metadata
    users: ["system:serviceaccount:vworkspace-system:vworkspace-controller"]
    verbs: [create, update, patch, delete, deletecollection]
