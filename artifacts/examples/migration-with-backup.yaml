# A Migration whose first step takes a Backup. Apply it in the namespace of an instance
# named blog that has these annotations:
#
#   ops.vworkspace.io/migration: workflow
#   ops.vworkspace.io/backup: velero    # or snapshot: any one engine that needs no parameters
#
# Whoever creates the Migration must also be allowed to create a Backup.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: backup-then-migrate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: backup-then-migrate
rules:
  # Argo's executor reports on each step.
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations]
    verbs: [create, get]
  - apiGroups: [ops.vworkspace.io]
    resources: [operations/backup]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: backup-then-migrate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: backup-then-migrate
subjects:
  - kind: ServiceAccount
    name: backup-then-migrate
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: backup-then-migrate
spec:
  # Only a workflow with an account of its own can create child Operations.
  serviceAccountName: backup-then-migrate
  # The Backup runs while a step does. Restoring it must not bring that step back.
  podMetadata:
    labels:
      velero.io/exclude-from-backup: "true"
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  arguments:
    parameters:
      # The Operation supplies these two.
      - name: targetName
      - name: operationUID
      - name: targetChartVersion
      - name: failureAction
        value: stop
        enum: [stop, continue]
  entrypoint: main
  templates:
    - name: main
      steps:
        - - {name: backup, template: backup}
        - - {name: migrate, template: migrate}
    - name: backup
      resource:
        action: create
        successCondition: status.phase == Succeeded
        failureCondition: status.phase in (Failed, Cancelled)
        manifest: |
          apiVersion: ops.vworkspace.io/v1alpha1
          kind: Operation
          metadata:
            generateName: before-migration-
            labels:
              ops.vworkspace.io/parent-operation: "{{workflow.parameters.operationUID}}"
          spec:
            type: Backup
            targetRef:
              name: "{{workflow.parameters.targetName}}"
    # Put the application's own migration here. Pass arguments as variables: inside the
    # script they would be code.
    - name: migrate
      container:
        image: docker.io/library/busybox:1.37
        command: [sh, -c, 'echo "migrating to $VERSION, and on a failure: $ON_FAILURE"']
        env:
          - {name: VERSION, value: "{{workflow.parameters.targetChartVersion}}"}
          - {name: ON_FAILURE, value: "{{workflow.parameters.failureAction}}"}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: migrate-blog
spec:
  type: Migration
  engine: workflow
  targetRef:
    name: blog
  parameters:
    template: backup-then-migrate
    targetChartVersion: 2.0.0
