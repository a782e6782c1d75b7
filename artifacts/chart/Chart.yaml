apiVersion: v2
name: vworkspace
description: The vWorkspace API server and its controller, for tenants' applications and day-2 operations
type: application
# make dist sets these two.
version: 0.0.0-dev
appVersion: v0.0.0-dev
kubeVersion: ">=1.31.0-0"
home: https://github.com/vworkspace-io/vworkspace-apiserver
annotations:
  artifacthub.io/license: Apache-2.0
