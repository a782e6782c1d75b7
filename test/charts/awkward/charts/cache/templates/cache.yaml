apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-cache
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 16Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-cache
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {cache: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {cache: {{ .Release.Name | quote }}}
    spec:
      {{- include "awkward.podSettings" . | nindent 6 }}
      containers:
        - {{ include "awkward.container" (dict "root" . "script" "trap exit TERM; sleep 86400 & wait") | indent 10 | trim }}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ .Release.Name }}-cache}
