{{- $values := .Values.controller -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "vworkspace.metadata" (list . "controller") | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels:
      {{- include "vworkspace.selector" "controller" | nindent 6 }}
  # With no Pod unavailable, helm --wait returns only once the API answers.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      {{- include "vworkspace.podMetadata" (list . "controller") | nindent 6 }}
    spec:
      {{- include "vworkspace.pod" (list . "controller") | nindent 6 }}
      containers:
        - {{ include "vworkspace.container" (list . "controller") | indent 10 | trim }}
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8080
            - --track-inventory={{ $values.trackInventory }}
            {{- /* helm upgrade --reuse-values leaves out a value that is newer than the release. */}}
            {{- if hasKey $values "catalogInterval" }}
            - --catalog-interval={{ $values.catalogInterval }}
            {{- end }}
            {{- with $values.veleroBackupsAtOnce }}
            - --velero-backups-at-once={{ int . }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          # The port opens once the API server answers.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata:
  {{- include "vworkspace.metadata" (list . "controller") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "vworkspace.selector" "controller" | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
