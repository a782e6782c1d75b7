image:
  repository: ghcr.io/vworkspace-io/vworkspace-apiserver
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # The names of Secrets.
  pullSecrets: []

# Where Velero runs. The namespace need not exist.
veleroNamespace: velero

logging:
  # json or text.
  format: json
  verbosity: 0

# Empty creates and uses vworkspace-critical, the highest priority outside the system's.
priorityClassName: ""

# For both programs. Where the platform assigns IDs, set the three to null.
podSecurityContext:
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532

apiserver:
  # More than one needs storage.etcd.
  replicas: 1
  port: 8443
  # For a control plane that can't reach Pod addresses. The namespace must then allow privileged Pods.
  hostNetwork: false
  # A Secret whose key "secret" signs the control plane's approval claims.
  approvalClaimSecret: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  podLabels: {}
  hostAliases: []
  nodeSelector: {}
  tolerations: []
  affinity: {}

controller:
  # One leads, and the others stand by.
  replicas: 1
  # Keep a ConfigMap for each ApplicationInstance that lists its release's objects.
  trackInventory: false
  # How often the repository of each CatalogEntry's chart is read for its versions, or 0 for never.
  catalogInterval: 1h
  # How many Backups Velero is handed at a time, each of another namespace. The rest wait as EngineBusy.
  veleroBackupsAtOnce: 3
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    # Of this, 768Mi is for the two processes that may be rendering a plan.
    limits: {memory: 1792Mi}
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  hostAliases: []
  nodeSelector: {}
  tolerations: []
  affinity: {}

storage:
  # The embedded etcd's volume, which helm uninstall keeps.
  volume:
    size: 8Gi
    # Empty means the cluster's default class.
    storageClassName: ""
    # A claim of yours, to use instead.
    existingClaim: ""
  # The server's own snapshots of the embedded etcd. They never take room that the store needs: the oldest go early instead.
  snapshots:
    enabled: true
    interval: 6h
    keep: 28
    # A claim of yours to keep them on, such as one on a file server. Empty keeps them on the store's volume.
    existingClaim: ""
  # An external etcd, to use instead of the embedded one.
  etcd:
    # https:// URLs.
    endpoints: []
    # A Secret with ca.crt, and the client's tls.crt and tls.key.
    clientSecret: ""
  # A Secret whose key "config.yaml" is an EncryptionConfiguration.
  encryptionSecret: ""

tls:
  # How long a serving certificate is valid.
  lifetime: 8760h
  certManager:
    # Have cert-manager issue the certificate, instead of the server itself.
    enabled: false
    # An issuer that fills in ca.crt. Empty creates a private CA.
    issuerRef: {}

# An admission policy that keeps tenants from writing the Flux objects of instances.
fluxGuard:
  enabled: true

# An admission policy that lets only cluster administrators hand a namespace the backups of a former one.
recoversGuard:
  enabled: true

# An admission policy that lets the controller create and delete only its staging namespaces.
stagingGuard:
  enabled: true

# An admission policy that keeps Velero from creating a namespace again that was deleted during a restore.
veleroGuard:
  enabled: true

flowSchemas:
  enabled: true

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach each port. Empty allows all.
  apiserverFrom: []
  metricsFrom: []

# Both need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
