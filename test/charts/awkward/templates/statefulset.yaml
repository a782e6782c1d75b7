{{- if .Values.statefulSet.enabled }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "awkward.metadata" (list . "-db") | nindent 2 }}
spec:
  serviceName: {{ .Release.Name }}-db
  replicas: {{ .Values.statefulSet.replicas }}
  updateStrategy: {type: {{ .Values.statefulSet.strategy }}}
  persistentVolumeClaimRetentionPolicy: {{ toJson .Values.statefulSet.retention }}
  {{- include "awkward.workload" (dict "root" . "component" "db" "workload" .Values.statefulSet "claimTemplate" true) | nindent 2 }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        {{- include "awkward.claimSpec" (list . "16Mi") | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "awkward.metadata" (list . "-db") | nindent 2 }}
spec:
  clusterIP: None
  selector: {{ include "awkward.selector" (list . "db") }}
{{- end }}
