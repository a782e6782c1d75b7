apiVersion: v1
kind: Service
metadata:
  {{- include "vworkspace.metadata" (list . "apiserver") | nindent 2 }}
spec:
  selector:
    {{- include "vworkspace.selector" "apiserver" | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
{{- range list "apps.vworkspace.io" "ops.vworkspace.io" }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.{{ . }}
  labels:
    {{- include "vworkspace.labels" $ | nindent 4 }}
  {{- if $.Values.tls.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/vworkspace-apiserver
  {{- end }}
# The server, or cert-manager, sets caBundle.
spec:
  group: {{ . }}
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service:
    name: vworkspace-apiserver
    namespace: {{ $.Release.Namespace | quote }}
    port: 443
{{- end }}
