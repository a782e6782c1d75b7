{{define "environment" -}}
            - {name: VELERO_NAMESPACE, value: velero}
            - {name: VELERO_SCRATCH_DIR, value: /scratch}
            - {name: AWS_SHARED_CREDENTIALS_FILE, value: /credentials/cloud}
            - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
{{- end -}}
apiVersion: v1
kind: Namespace
metadata:
  name: velero
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: velero
  namespace: velero
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: velero
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: velero, namespace: velero}
---
apiVersion: v1
kind: Secret
metadata:
  name: cloud-credentials
  namespace: velero
stringData:
  cloud: |
    [default]
    aws_access_key_id={{.StoreKey}}
    aws_secret_access_key={{.StoreKey}}
---
apiVersion: velero.io/v1
kind: BackupStorageLocation
metadata:
  name: default
  namespace: velero
spec:
  provider: aws
  default: true
  objectStorage:
    bucket: {{.Bucket}}
  config:
    region: local
    s3Url: http://{{.StoreAddress}}
    publicUrl: http://{{.PublicStoreAddress}}
    s3ForcePathStyle: "true"
    checksumAlgorithm: ""
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: node-agent
  namespace: velero
data:
  # By default one volume moves at a time, and parallel tests would queue.
  config.json: '{"loadConcurrency": {"globalConfig": 4}}'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: velero
  namespace: velero
spec:
  selector:
    matchLabels: {deploy: velero}
  template:
    metadata:
      labels: {deploy: velero, component: velero}
    spec:
      serviceAccountName: velero
      containers:
        - name: velero
          image: {{.VeleroImage}}
          command: [/velero]
          # By default one backup runs at a time, and parallel tests would queue.
          args: [server, --features=EnableCSI, --item-operation-sync-frequency=2s, {{.VeleroConcurrency}}]
          env:
            {{template "environment"}}
            - {name: CSI_SNAPSHOT_EARLY_FREQUENT_POLLING, value: "true"}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            - {name: cloud-credentials, mountPath: /credentials}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: cloud-credentials, secret: {secretName: cloud-credentials}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-agent
  namespace: velero
spec:
  selector:
    matchLabels: {name: node-agent}
  template:
    metadata:
      labels: {name: node-agent, role: node-agent, component: velero}
    spec:
      serviceAccountName: velero
      securityContext: {runAsUser: 0}
      containers:
        - name: node-agent
          image: {{.VeleroImage}}
          command: [/velero]
          args: [node-agent, server, --features=EnableCSI, --node-agent-configmap=node-agent]
          env:
            {{template "environment"}}
            - {name: NODE_NAME, value: {{.Name}}}
          volumeMounts:
            - {name: host-pods, mountPath: /host_pods, mountPropagation: HostToContainer}
            - {name: scratch, mountPath: /scratch}
            - {name: cloud-credentials, mountPath: /credentials}
      volumes:
        - {name: host-pods, hostPath: {path: /var/lib/kubelet/pods}}
        - {name: scratch, emptyDir: {}}
        - {name: cloud-credentials, secret: {secretName: cloud-credentials}}
