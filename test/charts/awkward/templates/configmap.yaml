apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "awkward.metadata" (list . "") | nindent 2 }}
data:
  version: {{ .Chart.Version | quote }}
  message: {{ .Values.message | quote }}
