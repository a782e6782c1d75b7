{{/* Names are fixed: an API group has one server in a cluster. */}}

{{- define "vworkspace.labels" -}}
app.kubernetes.io/name: vworkspace
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "vworkspace.selector" -}}
app.kubernetes.io/name: vworkspace
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The metadata of a namespaced object. Takes the root, a component and, optionally, a suffix for the name. */}}
{{- define "vworkspace.metadata" -}}
{{- $ := first . -}}
name: vworkspace-{{ rest . | join "-" }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "vworkspace.labels" $ | nindent 2 }}
  app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "vworkspace.podMetadata" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $values := get $.Values $component -}}
labels:
  {{- merge (include "vworkspace.selector" $component | fromYaml) (include "vworkspace.labels" $ | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the two programs' Pods share. Takes the root and a component. */}}
{{- define "vworkspace.pod" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $values := get $.Values $component -}}
serviceAccountName: vworkspace-{{ $component }}
priorityClassName: {{ $.Values.priorityClassName | default "vworkspace-critical" | quote }}
enableServiceLinks: false
securityContext:
  {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") "fsGroupChangePolicy" "OnRootMismatch" }}
  {{- mergeOverwrite $restricted ($.Values.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
nodeSelector:
  {{- mergeOverwrite (dict "kubernetes.io/os" "linux") ($values.nodeSelector | default dict) | toYaml | nindent 2 }}
{{- range $field := list "tolerations" "affinity" "hostAliases" }}
{{- with get $values $field }}
{{ $field }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- if gt (int $values.replicas) 1 }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels:
        {{- include "vworkspace.selector" $component | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What the two programs' containers share. It ends inside args, for the caller to go on. */}}
{{- define "vworkspace.container" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $values := get $.Values $component -}}
{{- $image := $.Values.image -}}
name: {{ $component }}
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default $.Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- toYaml $values.resources | nindent 2 }}
{{- with $values.extraEnv }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
command: [{{ $component }}]
args:
  - --logging-format={{ $.Values.logging.format }}
  - --v={{ $.Values.logging.verbosity }}
  - --velero-namespace={{ $.Values.veleroNamespace }}
  - --kept-logs-namespace={{ $.Release.Namespace }}
{{- end }}
