{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: vworkspace-critical
  labels:
    {{- include "vworkspace.labels" . | nindent 4 }}
value: 1000000000
description: While the vWorkspace API server is down, no namespace in the cluster can finish deleting.
{{- end }}
{{- range $component := list "apiserver" "controller" }}
{{- /* A budget for a single replica would only block a node's drain. */}}
{{- if gt (int (get $.Values $component).replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "vworkspace.metadata" (list $ $component) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "vworkspace.selector" $component | nindent 6 }}
{{- end }}
{{- end }}
