{{- define "awkward.labels" -}}
app.kubernetes.io/name: awkward
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- if .Values.versionLabel }}
app.kubernetes.io/version: {{ .Chart.Version | quote }}
{{- end }}
{{- end }}

{{/* The name and labels of object <release><suffix>. Takes the root and the suffix. */}}
{{- define "awkward.metadata" -}}
{{- $root := index . 0 -}}
name: {{ print $root.Release.Name (index . 1) | quote }}
labels:
  {{- include "awkward.labels" $root | nindent 2 }}
{{- end }}

{{/* The labels of one component's Pods. Takes the root and the component. */}}
{{- define "awkward.selector" -}}
{app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}, app.kubernetes.io/component: {{ index . 1 }}}
{{- end }}

{{/* A claim's spec. Takes the root and the size. */}}
{{- define "awkward.claimSpec" -}}
accessModes: [ReadWriteOnce]
{{- with (index . 0).Values.claims.storageClass }}
storageClassName: {{ . | quote }}
{{- end }}
resources:
  requests: {storage: {{ index . 1 | quote }}}
{{- end }}

{{/* The name of the Deployment's claim, if it has one. */}}
{{- define "awkward.dataClaim" -}}
{{- if .Values.claims.existingClaim }}{{ .Values.claims.existingClaim }}
{{- else if and .Values.deployment.enabled .Values.claims.data }}{{ .Release.Name }}-data
{{- end }}
{{- end }}
