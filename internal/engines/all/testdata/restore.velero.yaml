parameters: {backupName: nightly}
objects:
  - apiVersion: velero.io/v1
    kind: Backup
    metadata: {namespace: velero, name: nightly}
    spec: {includedNamespaces: [tenant]}
    status: {phase: Completed}
