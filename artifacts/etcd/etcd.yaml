# Three etcd members for values-ha.yaml, in the API server's namespace. Run certificates.sh first.
apiVersion: v1
kind: Service
metadata:
  name: vworkspace-etcd
spec:
  clusterIP: None
  # Members must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: vworkspace-etcd}
  ports:
    - {name: client, port: 2379}
    - {name: peer, port: 2380}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vworkspace-etcd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: vworkspace-etcd}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: vworkspace-etcd
spec:
  replicas: 3
  serviceName: vworkspace-etcd
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: vworkspace-etcd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vworkspace-etcd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app.kubernetes.io/name: vworkspace-etcd}
      containers:
        - name: etcd
          image: gcr.io/etcd-development/etcd:v3.7.4
          command: [etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://$(POD_NAME).vworkspace-etcd:2379
            - --initial-advertise-peer-urls=https://$(POD_NAME).vworkspace-etcd:2380
            - --initial-cluster=vworkspace-etcd-0=https://vworkspace-etcd-0.vworkspace-etcd:2380,vworkspace-etcd-1=https://vworkspace-etcd-1.vworkspace-etcd:2380,vworkspace-etcd-2=https://vworkspace-etcd-2.vworkspace-etcd:2380
            - --client-cert-auth
            - --trusted-ca-file=/etc/etcd/ca.crt
            - --cert-file=/etc/etcd/tls.crt
            - --key-file=/etc/etcd/tls.key
            - --peer-client-cert-auth
            - --peer-trusted-ca-file=/etc/etcd/ca.crt
            - --peer-cert-file=/etc/etcd/tls.crt
            - --peer-key-file=/etc/etcd/tls.key
            # A peer is known by its certificate's name, since DNS lags behind a Pod's address.
            - --peer-cert-allowed-cn=vworkspace-etcd
            - --peer-skip-client-san-verification
            - --watch-progress-notify-interval=5s
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # Once the cluster has formed, change this to existing.
            - {name: ETCD_INITIAL_CLUSTER_STATE, value: new}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /etc/etcd, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: vworkspace-etcd}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
