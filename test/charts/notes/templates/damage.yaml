{{- if eq (.Chart.Version | splitList "+" | first) (toString .Values.damageAtVersion) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 0
  template:
    spec:
      {{- $pod := include "notes.pod" . | fromYaml }}
      {{- $_ := set (first $pod.containers) "command" (list "sh" "-c" (printf "printf damaged > /data/note; sleep %d; exit 1" (ternary 3 0 .Values.probe))) }}
      {{- toYaml $pod | nindent 6 }}
      restartPolicy: Never
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ .Release.Name }}-files}
{{- end }}
