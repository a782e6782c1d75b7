{{- if eq (.Chart.Version | splitList "+" | first) (toString .Values.migrateAtVersion) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate-note
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 0
  template:
    spec:
      {{- $pod := include "notes.pod" . | fromYaml }}
      {{- $_ := set (first $pod.containers) "command" (list "sh" "-c" "printf ', migrated' >> /data/note") }}
      {{- toYaml $pod | nindent 6 }}
      restartPolicy: Never
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ .Release.Name }}-files}
{{- end }}
