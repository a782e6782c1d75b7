{{- if .Values.job.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "awkward.metadata" (list . "-job") | nindent 2 }}
spec:
  backoffLimit: 0
  template:
    spec:
      {{- include "awkward.taskPod" (dict "root" . "claim" (include "awkward.dataClaim" .)) | nindent 6 }}
{{- end }}
