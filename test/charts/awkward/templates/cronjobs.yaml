{{- $cronJobs := dict "cron" (or .Values.cronJob.enabled .Values.claims.cronJob) "paused" .Values.cronJob.paused }}
{{- range $name, $on := $cronJobs }}{{ if $on }}
{{- $mountsClaim := and (eq $name "cron") $.Values.claims.cronJob }}
{{- $claim := ternary (print $.Release.Name "-cron") "" $mountsClaim }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "awkward.metadata" (list $ (print "-" $name)) | nindent 2 }}
spec:
  schedule: {{ $.Values.cronJob.schedule | quote }}
  {{- if eq $name "paused" }}
  suspend: true
  {{- end }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        metadata:
          labels: {{ include "awkward.selector" (list $ $name) }}
        spec:
          {{- include "awkward.taskPod" (dict "root" $ "script" "date" "claim" $claim) | nindent 10 }}
{{- end }}{{ end }}
