{{- if .Values.workload.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
    spec:
      containers:
        - name: main
          image: {{ required "workload.image is required" .Values.workload.image | quote }}
          imagePullPolicy: IfNotPresent
          command: {{ toJson .Values.workload.command }}
{{- end }}
