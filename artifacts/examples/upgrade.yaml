apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: upgrade-sample
  namespace: demo
spec:
  targetRef:
    name: sample
  type: Upgrade
  engine: helm
  parameters:
    targetVersion: 1.1.0
