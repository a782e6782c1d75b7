{{- define "ledger.claim" -}}
accessModes: [ReadWriteOnce]
resources:
  requests: {storage: 128Mi}
{{- end }}

{{/* The restricted Pod Security level. An fsGroup would give the data folder a mode that PostgreSQL refuses. */}}
{{- define "ledger.security" -}}
runAsNonRoot: true
runAsUser: 65534
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}
