{{- if .Values.flowSchemas.enabled }}
# The server calls kube-apiserver while a user's request holds a seat there. Queued, the two could deadlock.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: vworkspace-apiserver
  labels:
    {{- include "vworkspace.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: exempt}
  matchingPrecedence: 850
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ .Release.Namespace | quote }}, name: vworkspace-apiserver}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
---
# A busy controller must not lose its Lease to its own queue.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: vworkspace-leader-election
  labels:
    {{- include "vworkspace.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ .Release.Namespace | quote }}, name: vworkspace-controller}
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: [{{ .Release.Namespace | quote }}]}
---
# Beside Kubernetes' own controllers, and fair between tenants.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: vworkspace-controller
  labels:
    {{- include "vworkspace.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ .Release.Namespace | quote }}, name: vworkspace-controller}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
