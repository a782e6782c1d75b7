# What users and the control plane made. The annotation "status" becomes each object's status.
apiVersion: v1
kind: Namespace
metadata: {name: team, labels: {managed-by: vworkspace}}
---
apiVersion: v1
kind: Secret
metadata: {name: blog-values, namespace: team}
stringData: {values.yaml: '$VALUES'}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: Cluster
metadata:
  name: prod
  finalizers: [ops.vworkspace.io/cluster-cleanup]
  annotations: {status: '{"phase": "Connected"}'}
spec: {clusterId: prod, controlPlaneEndpoint: "https://control.example.com", registrationToken: one-time-token}
---
apiVersion: apps.vworkspace.io/v1alpha1
kind: ApplicationInstance
metadata:
  name: blog
  namespace: team
  finalizers: [apps.vworkspace.io/finalizer]
  labels: {app.vworkspace.io/managed-by: control-plane, app.vworkspace.io/cluster-id: prod}
  annotations: {ops.vworkspace.io/runcommand: job}
spec:
  appRef: {catalogId: sample}
  chart: {sourceType: helm, url: "$REPOSITORY", name: sample, version: 1.0.0}
  release: {name: blog, namespace: team}
  values: {source: secretRef, secretRef: {name: blog-values, key: values.yaml}}
---
apiVersion: apps.vworkspace.io/v1alpha1
kind: ApplicationInstance
metadata: {name: wiki, namespace: team, finalizers: [apps.vworkspace.io/finalizer]}
spec:
  appRef: {catalogId: sample}
  chart: {sourceType: helm, url: "$REPOSITORY", name: sample, version: 1.0.0}
  release: {name: wiki, namespace: team}
  values: {source: inline, inline: $VALUES}
  integrations: {ingress: {enabled: true, host: wiki.example.com}}
---
# Today its target would not allow it, nor its template that parameter.
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: backup
  namespace: team
  finalizers: [ops.vworkspace.io/finalizer]
  labels: {app.vworkspace.io/managed-by: control-plane}
  annotations:
    status: '{"phase": "Succeeded", $SUCCEEDED, "outputs": {"backupName": "backup", "items": 12}, "logsRef": {"url": "https://logs.example.com"}}'
spec:
  targetRef: {apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, name: blog}
  type: Backup
  engine: velero
  parameters: {retired: true}
  approvals: {required: true, approvedBy: approver}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: orphaned
  namespace: team
  annotations: {status: '{"phase": "Pending", $SUCCEEDED}'}
spec: {targetRef: {name: deleted}, type: Runbook, engine: job}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: running
  namespace: team
  annotations: {status: '{"phase": "Running", "engineRef": {"kind": "Job", "name": "running"}}'}
spec: {targetRef: {name: blog}, type: RunCommand, engine: job, parameters: {image: busybox, command: ["true"]}}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata: {name: waiting, namespace: team}
spec: {targetRef: {name: blog}, type: RunCommand, engine: job, parameters: {image: busybox, command: ["true"]}}
