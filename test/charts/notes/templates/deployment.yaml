{{- if .Values.deployment }}
{{- if not .Values.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-files
spec:
  {{- include "notes.claim" . | nindent 2 }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}, part: web}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}, part: web}
    spec:
      {{- include "notes.pod" . | nindent 6 }}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ .Release.Name }}-files}
{{- end }}
