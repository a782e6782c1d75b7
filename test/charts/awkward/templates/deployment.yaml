{{- if .Values.deployment.enabled }}
{{- $pod := dict "root" . "component" "web" "workload" .Values.deployment }}
{{- $_ := set $pod "claim" (include "awkward.dataClaim" .) }}
{{- $_ = set $pod "affinity" (include "awkward.affinity" . | trim) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "awkward.metadata" (list . "") | nindent 2 }}
spec:
  {{- if not .Values.autoscaler.enabled }}
  replicas: {{ .Values.deployment.replicas }}
  {{- end }}
  strategy: {type: {{ .Values.deployment.strategy }}}
  {{- include "awkward.workload" $pod | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "awkward.metadata" (list . "") | nindent 2 }}
spec:
  selector: {{ include "awkward.selector" (list . "web") }}
  ports:
    - {name: http, port: 80}
{{- if .Values.autoscaler.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "awkward.metadata" (list . "") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name | quote }}}
  minReplicas: {{ .Values.autoscaler.minReplicas }}
  maxReplicas: {{ add .Values.autoscaler.minReplicas 1 }}
{{- end }}
{{- end }}
