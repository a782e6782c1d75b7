{{- $claims := dict "shared" .Values.claims.shared "kept" .Values.claims.kept "unmounted" .Values.claims.unmounted }}
{{- $_ := set $claims "data" (and .Values.deployment.enabled .Values.claims.data (not .Values.claims.existingClaim)) }}
{{- $_ = set $claims "cron" .Values.claims.cronJob }}
{{- $_ = set $claims "hook" .Values.hooks.claim }}
{{- range $name, $on := $claims }}{{ if $on }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "awkward.metadata" (list $ (print "-" $name)) | nindent 2 }}
  {{- if eq $name "kept" }}
  annotations: {helm.sh/resource-policy: keep}
  {{- else if eq $name "hook" }}
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-1"}
  {{- end }}
spec:
  {{- include "awkward.claimSpec" (list $ $.Values.claims.size) | nindent 2 }}
{{- end }}{{ end }}
