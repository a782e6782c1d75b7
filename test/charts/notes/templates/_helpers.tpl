{{- define "notes.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .Values.storageClass }}
storageClassName: {{ . | quote }}
{{- end }}
resources:
  requests: {storage: 16Mi}
{{- end }}

{{/* The restricted Pod Security level. */}}
{{- define "notes.pod" -}}
terminationGracePeriodSeconds: 1
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  seccompProfile: {type: RuntimeDefault}
containers:
  - name: main
    image: {{ required "image is required" .Values.image | quote }}
    {{- $version := .Chart.Version | splitList "+" | first }}
    {{- if eq $version (toString .Values.crashAtVersion) }}
    command: [sh, -c, "trap exit TERM; until [ -e /data/visited ]; do sleep 1; done; exit 3"]
    {{- else }}
    command: [sh, -c, "trap exit TERM; sleep 86400 & wait"]
    {{- end }}
    {{- if .Values.crashAtVersion }}
    env:
      - {name: VERSION, value: {{ $version | quote }}}
    {{- end }}
    securityContext:
      runAsUser: 1000
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
    {{- if .Values.probe }}
    readinessProbe:
      exec: {command: [sh, -c, "! grep -qs damaged /data/note"]}
      periodSeconds: 1
      timeoutSeconds: 10
      failureThreshold: 1
    {{- end }}
    volumeMounts:
      - {name: data, mountPath: /data}
{{- end }}
