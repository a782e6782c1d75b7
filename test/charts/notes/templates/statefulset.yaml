{{- if .Values.statefulSet }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-db
spec:
  serviceName: {{ .Release.Name }}-db
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}, part: db}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}, part: db}
    spec:
      {{- include "notes.pod" . | nindent 6 }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        {{- include "notes.claim" . | nindent 8 }}
{{- end }}
