apiVersion: v1
kind: Namespace
metadata:
  name: vworkspace-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vworkspace-apiserver
  namespace: vworkspace-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vworkspace-controller
  namespace: vworkspace-system
