apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-scripts
data:
  {{- (.Files.Glob "files/*").AsConfig | nindent 2 }}
