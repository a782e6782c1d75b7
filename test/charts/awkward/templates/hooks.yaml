{{- $hooks := .Values.hooks }}
{{- range $phase := concat $hooks.phases $hooks.fail | uniq }}
{{- $script := printf "echo running the %s hook; sleep %d" $phase (int $hooks.seconds) }}
{{- $pod := include "awkward.taskPod" (dict "root" $ "script" $script "fail" (has $phase $hooks.fail)) }}
---
apiVersion: {{ eq $hooks.kind "Job" | ternary "batch/v1" "v1" }}
kind: {{ $hooks.kind }}
metadata:
  {{- include "awkward.metadata" (list $ (print "-" $phase)) | nindent 2 }}
  annotations:
    helm.sh/hook: {{ $phase }}
    {{- with $hooks.deletePolicy }}
    helm.sh/hook-delete-policy: {{ join "," . }}
    {{- end }}
spec:
  {{- if eq $hooks.kind "Job" }}
  backoffLimit: 0
  template:
    spec:
      {{- $pod | nindent 6 }}
  {{- else }}
  {{- $pod | nindent 2 }}
  {{- end }}
{{- end }}
