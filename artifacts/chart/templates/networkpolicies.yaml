{{- if .Values.networkPolicy.enabled }}
{{- /* Egress stays open: the addresses of kube-apiserver, admission webhooks and chart repositories differ by cluster. */}}
{{- $policy := .Values.networkPolicy }}
{{- range $component, $ingress := dict "apiserver" (list .Values.apiserver.port $policy.apiserverFrom) "controller" (list 8080 $policy.metricsFrom) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "vworkspace.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "vworkspace.selector" $component | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: {{ first $ingress }}}
      {{- with last $ingress }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
