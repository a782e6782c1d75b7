# User backup-bot may request Backups in namespace demo, and no other type of Operation.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: backup-bot
  namespace: demo
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: vworkspace:operation:backup
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: backup-bot
