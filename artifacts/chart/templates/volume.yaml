{{- with .Values.storage }}
{{- if not (or .etcd.endpoints .volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "vworkspace.metadata" (list $ "apiserver" "data") | nindent 2 }}
    vworkspace.io/keep: "true"
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .volume.size }}
{{- end }}
{{- end }}
