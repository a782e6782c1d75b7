{{- if not .Values.tls.certManager.enabled }}
# The server fills this in. It is here so that an uninstall removes it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "vworkspace.metadata" (list . "apiserver" "tls") | nindent 2 }}
type: Opaque
{{- else }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "vworkspace.metadata" (list . "apiserver") | nindent 2 }}
spec:
  secretName: vworkspace-apiserver-cert
  dnsNames:
    - vworkspace-apiserver.{{ .Release.Namespace }}.svc
  duration: {{ .Values.tls.lifetime }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef:
    {{- .Values.tls.certManager.issuerRef | default (dict "name" "vworkspace-apiserver-ca") | toYaml | nindent 4 }}
{{- if not .Values.tls.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "vworkspace.metadata" (list . "apiserver" "ca") | nindent 2 }}
spec:
  ca: {secretName: vworkspace-apiserver-ca}
---
# The CA keeps its key, so that the bundle and the certificate need never change at the same moment.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "vworkspace.metadata" (list . "apiserver" "ca") | nindent 2 }}
spec:
  secretName: vworkspace-apiserver-ca
  isCA: true
  commonName: vworkspace-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: vworkspace-apiserver-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "vworkspace.metadata" (list . "apiserver" "root") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
