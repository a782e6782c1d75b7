{{- with .Values.fail.render }}
{{- fail (printf "the sample chart was asked to fail with %q" .) }}
{{- end }}
{{- /* Flux appends an OCI chart's digest to its version, after a plus sign. */}}
{{- if or .Values.fail.apply (eq .Values.fail.applyAtVersion (.Chart.Version | splitList "+" | first)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-refused
data:
  "not a valid key": ""
{{- end }}
