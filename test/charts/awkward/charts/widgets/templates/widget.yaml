apiVersion: awkward.test/v1
kind: Widget
metadata:
  name: {{ .Release.Name | quote }}
