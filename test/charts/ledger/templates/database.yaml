apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-db
spec:
  selector: {app: {{ .Release.Name | quote }}, part: db}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-db
spec:
  serviceName: {{ .Release.Name }}-db
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}, part: db}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}, part: db}
    spec:
      containers:
        - name: main
          image: {{ required "image is required" .Values.image | quote }}
          command: [sh, -e, /scripts/database.sh]
          securityContext:
            {{- include "ledger.security" . | nindent 12 }}
          readinessProbe:
            tcpSocket: {port: 5432}
            periodSeconds: 1
          volumeMounts:
            - {name: data, mountPath: /database}
            - {name: scripts, mountPath: /scripts}
      volumes:
        - {name: scripts, configMap: {name: {{ .Release.Name }}-scripts}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        {{- include "ledger.claim" . | nindent 8 }}
