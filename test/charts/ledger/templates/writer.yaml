apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-files
spec:
  {{- include "ledger.claim" . | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}, part: writer}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}, part: writer}
    spec:
      containers:
        - name: main
          image: {{ .Values.image | quote }}
          # The test node has no DNS.
          command: [sh, -ec, 'export PGHOST=${{ .Release.Name | upper | replace "-" "_" }}_DB_SERVICE_HOST; exec sh -e /scripts/writer.sh']
          env:
            - {name: PGDATABASE, value: postgres}
            - {name: PGCONNECT_TIMEOUT, value: "2"}
          securityContext:
            {{- include "ledger.security" . | nindent 12 }}
          # It fails during a pause, as many a maintenance mode makes it.
          readinessProbe:
            exec: {command: [test, -e, /tmp/ready]}
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 1
          volumeMounts:
            - {name: files, mountPath: /files}
            - {name: scripts, mountPath: /scripts}
      volumes:
        - {name: files, persistentVolumeClaim: {claimName: {{ .Release.Name }}-files}}
        - {name: scripts, configMap: {name: {{ .Release.Name }}-scripts}}
