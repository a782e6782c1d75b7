parameters:
  template: steps
objects:
  - apiVersion: argoproj.io/v1alpha1
    kind: WorkflowTemplate
    metadata: {namespace: tenant, name: steps}
    spec: {entrypoint: main}
