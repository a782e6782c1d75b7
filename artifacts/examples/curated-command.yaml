# One command that people may run without being able to run any other, or to read the
# Secret that it uses. Apply this file, then bind the ClusterRole in a namespace:
#
#   kubectl create rolebinding pg-dump -n myteam --clusterrole=run-pg-dump --user=alice
apiVersion: ops.vworkspace.io/v1alpha1
kind: OperationTemplate
metadata:
  name: pg-dump
spec:
  type: RunCommand
  engine: job
  description: Prints the schema of the named tables.
  timeout: 10m
  parameters:
    image: docker.io/library/postgres:17
    # What follows the script becomes "$0" and "$@", so the shell never evaluates it.
    command:
      - sh
      - -c
      - for table; do pg_dump --schema-only --table="$table" || exit; done
      - pg-dump
    envFrom:
      # Holds PGHOST, PGUSER, PGPASSWORD and PGDATABASE.
      - secretRef: {name: database}
  inputSchema:
    type: object
    required: [args]
    properties:
      args:
        type: array
        description: The tables.
        minItems: 1
        maxItems: 10
        items: {type: string, pattern: "^[a-z_][a-z0-9_]{0,62}$"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: run-pg-dump
rules:
  - apiGroups: [ops.vworkspace.io]
    resources: [operations]
    verbs: [create, get, list, watch]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/runcommand]
    resourceNames: [pg-dump]
    verbs: [create]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/log]
    verbs: [get]
