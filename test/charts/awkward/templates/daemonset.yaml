{{- if .Values.daemonSet.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "awkward.metadata" (list . "-agent") | nindent 2 }}
spec:
  {{- include "awkward.workload" (dict "root" . "component" "agent" "workload" .Values.daemonSet) | nindent 2 }}
{{- end }}
