apiVersion: v1
kind: Namespace
metadata:
  name: argo
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: workflow-controller-configmap
  namespace: argo
data:
  # A Workflow that doesn't say otherwise is deleted as it ends.
  workflowDefaults: |
    spec:
      ttlStrategy: {secondsAfterCompletion: 0, secondsAfterSuccess: 0, secondsAfterFailure: 0}
  # For a step without a command, Argo would otherwise ask a registry.
  images: |
    {{.ShellImage}}:
      cmd: [sh]
    {{.KubectlImage}}:
      entrypoint: [kubectl]
