# make run applies this file, with the address of its own registry in spec.chart.url.
apiVersion: v1
kind: Namespace
metadata:
  name: demo
  labels:
    managed-by: vworkspace # opens the namespace to this API
---
apiVersion: apps.vworkspace.io/v1alpha1
kind: ApplicationInstance
metadata:
  name: sample
  namespace: demo
  annotations:
    ops.vworkspace.io/upgrade: helm # allows Upgrade Operations, by the helm engine
spec:
  appRef:
    catalogId: sample
  chart:
    sourceType: oci
    url: oci://registry.example.com/charts
    name: sample
    version: 1.0.0
  release:
    name: sample
    namespace: demo
  values:
    source: inline
    inline:
      message: Hello from vWorkspace
