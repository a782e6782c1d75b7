{{- with .Values.fail.render }}
{{- fail (printf "the sample chart was asked to fail with %q" .) }}
{{- end }}
{{- if or .Values.fail.apply (eq .Values.fail.applyAtVersion .Chart.Version) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-refused
data:
  "not a valid key": ""
{{- end }}
