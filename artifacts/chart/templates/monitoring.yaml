{{- if .Values.serviceMonitor.enabled }}
{{- range $component := list "apiserver" "controller" }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (include "vworkspace.metadata" (list $ $component) | fromYaml) (dict "labels" $.Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "vworkspace.selector" $component | nindent 6 }}
  endpoints:
    - interval: {{ $.Values.serviceMonitor.interval }}
      # A series' namespace is the tenant's, not the Pod's.
      honorLabels: true
      {{- if eq $component "controller" }}
      port: metrics
      {{- else }}
      port: https
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        serverName: vworkspace-apiserver.{{ $.Release.Namespace }}.svc
        ca:
          secret:
            name: vworkspace-apiserver-{{ ternary "cert" "tls" $.Values.tls.certManager.enabled }}
            key: ca.crt
      {{- end }}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (include "vworkspace.metadata" (list . "alerts") | fromYaml) (dict "labels" .Values.prometheusRule.labels) | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "files/rules.yaml" | required "this chart lacks files/rules.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
