{{- range $name, $on := pick .Values.passwords "lookup" "random" "hook" }}{{ if $on }}
{{- $password := randAlphaNum 24 | b64enc }}
{{- if eq $name "lookup" }}
{{- $password = lookup "v1" "Secret" $.Release.Namespace (print $.Release.Name "-lookup") | dig "data" "password" $password }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "awkward.metadata" (list $ (print "-" $name)) | nindent 2 }}
{{- if eq $name "hook" }}
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-1"}
{{- else if $.Values.passwords.immutable }}
immutable: true
{{- end }}
data:
  password: {{ $password | quote }}
{{- end }}{{ end }}
