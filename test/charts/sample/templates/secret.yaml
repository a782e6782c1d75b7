# Values may come from a Secret, so they are shown in full only in one.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-rendered
data:
  values.json: {{ .Values | toJson | b64enc }}
