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
  # For a step without a command, Argo would otherwise ask a registry.
  images: |
    {{.ShellImage}}:
      cmd: [sh]
    {{.KubectlImage}}:
      entrypoint: [kubectl]
