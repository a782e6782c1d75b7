# What make record-store writes, in this order. Together the objects set every field of every kind.
apiVersion: ops.vworkspace.io/v1alpha1
kind: Cluster
metadata: {name: local}
spec:
  clusterId: first
  chartSources:
    allowed: ["oci://registry.example/charts", "https://charts.example"]
    deprecated: ["https://charts.example/old"]
    insecure: ["http://mirror.example"]
  requireCatalogEntry: true
  inlineSecrets: Reject
  namespacePolicies:
    - name: production
      namespaceSelector:
        matchLabels: {managed-by: vworkspace}
        matchExpressions: [{key: tier, operator: NotIn, values: [test]}]
      allowedOperationTemplates: ["*"]
      requireApproval: [backup.velero]
      maintenanceWindows: [{schedule: "0 2 * * 6", duration: 4h, timeZone: Europe/Berlin, types: [Upgrade, Restore]}]
      retainVolumesFor: 168h
      guardEdits: true
      recoveryPointObjective: 26h
      limits: {unfinishedOperations: 100, storedBytes: 16Mi}
      history: {keepAtLeast: 24h, keepAtMost: 2160h}
status:
  observedGeneration: 1
  conditions:
    - {type: ControllersHealthy, status: "True", reason: Available, message: All is well., observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
  engines: [{name: velero, available: true, message: Its API is served.}]
  managedNamespaces: [{name: stored, allowedOperationTemplates: ["*"]}]
---
apiVersion: apps.vworkspace.io/v1alpha1
kind: CatalogEntry
metadata: {name: blog}
spec:
  chart: {sourceType: oci, url: "oci://registry.example/charts", name: blog, secretRef: {name: list}, certSecretRef: {name: ca}}
  values: {defaults: {size: 1Gi, none: null}, enforced: {replicas: 1}}
  install: {version: 1.1.0, capabilities: {backup: velero}, deletionPolicy: KeepData, generatedValues: [auth.password]}
  versions: {allowed: ["1.x"], forbidden: [1.0.1], deprecated: ["<1.1.0"], minimum: 1.0.0, stops: [1.5.0]}
  integrations:
    ingress: {values: {ingress: {host: "${host}"}}, deprecated: Use a route.}
    certManager: {values: {tls: {secretName: "${release}-tls"}}}
    externalSecrets: {values: {store: "${namespace}"}}
  hooks:
    beforeBackup: [{name: pause, podSelector: {matchLabels: {app: blog}}, container: main, command: [blog, pause], timeout: 30s}]
    afterBackup: [{name: resume, command: [blog, resume]}]
    afterRestore: [{name: rescan, command: [blog, rescan]}]
    verify: [{name: check, command: [blog, check]}]
status:
  observedGeneration: 1
  conditions:
    - {type: Ready, status: "True", reason: VersionsListed, message: Read., observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
  versions: [{version: 1.2.0, appVersion: "7.1"}]
  lastCheckedTime: "2026-01-01T00:00:00Z"
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: OperationTemplate
metadata: {name: guarded-upgrade}
spec:
  type: Upgrade
  engine: helm
  description: Upgrade after a backup.
  inputSchema: {type: object, properties: {targetVersion: {type: string, pattern: '^1\.'}}}
  parameters: {backupFirst: true}
  requiresApproval: true
  exclusive: true
  timeout: 1h30m
---
apiVersion: apps.vworkspace.io/v1alpha1
kind: ApplicationInstance
metadata:
  name: blog
  labels: {app.vworkspace.io/cluster-id: first}
  annotations: {ops.vworkspace.io/backup: velero, ops.vworkspace.io/upgrade: helm}
spec:
  appRef: {catalogId: blog}
  mode: managed
  chart:
    {sourceType: oci, url: "oci://registry.example/charts", name: blog, version: 1.0.0+build, secretRef: {name: pull}, certSecretRef: {name: ca},
     trackDigest: false}
  release: {name: blog, timeout: 90s, driftDetection: Correct, namespace: stored, wait: false, skipCRDs: true}
  values:
    source: inline
    inline: {big: 9223372036854775807, empty: {}, none: null, share: 0.5, text: "<é & 日本>", list: [1, a]}
  integrations:
    ingress: {enabled: true, host: blog.example}
    certManager: {enabled: true}
    externalSecrets: {enabled: true}
  suspend: true
  deletionPolicy: Orphan
  deletionProtection: true
  stopped: true
status:
  observedGeneration: 1
  conditions:
    - {type: Ready, status: "True", reason: HelmReleaseReady, message: Installed., observedGeneration: 1, lastTransitionTime: "2026-01-01T00:01:00Z"}
  helmReleaseRef: {name: blog, namespace: stored}
  lastAppliedChart: {sourceType: oci, url: "oci://registry.example/charts", name: blog, version: 1.0.0+build}
  deployedVersion: 1.0.0
  lastReconcileTime: "2026-01-01T00:02:00Z"
  endpoints: [{name: web, url: "https://blog.example", type: Ingress, notes: Public.}]
  inventory: {kind: ConfigMap, name: blog-inventory}
  health: Stopped
  failedPod: {name: blog-0, owner: StatefulSet blog, state: container main exited with code 3, revision: 2}
  lastRestorePoint: {name: backup-0123456789ab, takenAt: "2026-01-01T00:03:00Z"}
  lastVerifiedTime: "2026-01-01T00:09:00Z"
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: RestorePoint
metadata: {name: backup-0123456789ab}
spec: {pinned: true, deletionPolicy: Delete}
status:
  observedGeneration: 1
  conditions:
    - {type: Restorable, status: "True", reason: Available, message: Good., observedGeneration: 1, lastTransitionTime: "2026-01-01T00:04:00Z"}
  source:
    {clusterId: first, namespace: stored, namespaceUID: 00000000-0000-0000-0000-000000000002, instance: blog, operation: backup,
     operationUID: 00000000-0000-0000-0000-000000000003, instanceUID: 00000000-0000-0000-0000-000000000005,
     fleetOperation: nightly, fleetOperationUID: 00000000-0000-0000-0000-000000000006}
  engine: snapshot
  engineRef: {kind: VolumeSnapshot, name: backup-ba9876543210, namespace: stored}
  takenAt: "2026-01-01T00:03:00Z"
  expiresAt: "2026-01-31T00:03:00Z"
  sizeBytes: 5368709120
  volumes: [{name: data, sizeBytes: 5368709120, storageClassName: fast}]
  chart: {name: blog, version: 1.0.0, release: blog}
  images: ["registry.example/blog:1.1.0"]
  consistency: Hooks
  offsite: true
  contents: Application
  changedSecrets: [blog-password]
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: RestorePoint
metadata: {name: restic-0123456789ab}
status:
  conditions: [{type: Restorable, status: "True", reason: Available, message: Good., lastTransitionTime: "2026-01-01T00:04:00Z"}]
  source:
    {namespace: stored, instance: restored, operationUID: 00000000-0000-0000-0000-000000000004,
     scheduleUID: 00000000-0000-0000-0000-000000000007}
  engine: volsync
  engineRef: {kind: Secret, name: restic, namespace: stored}
  chart: {name: blog, version: 1.1.0, release: restored}
  contents: Volumes
---
apiVersion: apps.vworkspace.io/v1alpha1
kind: ApplicationInstance
metadata: {name: restored, annotations: {ops.vworkspace.io/restore: volsync}}
spec:
  appRef: {catalogId: blog}
  chart: {sourceType: oci, url: "oci://registry.example/charts", name: blog, version: 1.1.0}
  release: {name: restored, namespace: stored}
  values: {source: inline, inline: {}}
  restoreFrom: {name: restic-0123456789ab, namespace: stored, storageClassMapping: {fast: standard}}
status:
  restore: {phase: Done, operation: restored-restore}
---
apiVersion: apps.vworkspace.io/v1alpha1
kind: ApplicationInstance
metadata: {name: guarded, annotations: {ops.vworkspace.io/backup: velero, ops.vworkspace.io/restore: velero}}
spec:
  appRef: {catalogId: blog}
  chart: {sourceType: oci, url: "oci://registry.example/charts", name: blog, version: 1.1.0}
  release: {name: guarded, namespace: stored}
  values: {source: inline, inline: {none: null}}
  secretValues: [{name: passwords, key: admin, targetPath: auth.password}]
  integrations: {ingress: {enabled: true, host: guarded.example}}
  upgradePolicy: {backupFirst: true, onFailure: RollbackAndRestore}
status:
  deployedVersion: 1.1.0
  availableVersion: 1.2.0
---
apiVersion: apps.vworkspace.io/v1alpha1
kind: ApplicationInstance
metadata: {name: from-secret}
spec:
  appRef: {catalogId: blog}
  chart: {sourceType: oci, url: "oci://registry.example/charts", name: blog, version: 1.1.0, trackDigest: true}
  release: {name: from-secret, namespace: stored, wait: true}
  values: {source: secretRef, secretRef: {name: values, key: values.yaml}}
  deletionPolicy: KeepData
---
apiVersion: apps.vworkspace.io/v1alpha1
kind: ApplicationInstance
metadata: {name: from-config-map}
spec:
  appRef: {catalogId: blog}
  chart: {sourceType: oci, url: "oci://registry.example/charts", name: blog, version: 1.1.0}
  release: {name: from-config-map, namespace: stored}
  values: {source: configMapRef, configMapRef: {name: values, key: values.yaml}}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata:
  name: backup
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: 00000000-0000-0000-0000-000000000001}]
spec:
  targetRef: {apiVersion: apps.vworkspace.io/v1alpha1, kind: ApplicationInstance, name: blog}
  type: Backup
  engine: velero
  template: backup.velero
  parameters: {retention: 30d}
  timeout: 2h
  waitTimeout: 24h
  approvals: {required: true}
  deletionPolicy: Delete
  ttlSecondsAfterFinished: 86400
status:
  phase: Succeeded
  observedGeneration: 1
  conditions:
    - {type: Succeeded, status: "True", reason: VeleroBackupSucceeded, message: Done., observedGeneration: 1, lastTransitionTime: "2026-01-01T00:04:00Z"}
  startedAt: "2026-01-01T00:03:00Z"
  finishedAt: "2026-01-01T00:04:00Z"
  progress: {completed: 7, total: 8}
  outputs: {backupName: stored-backup}
  engineRef: {kind: Backup, name: stored-backup, namespace: velero}
  logsRef: {kind: Job, name: backup, namespace: stored}
  serviceAccountName: steps
  checkpoint: {step: done}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: Operation
metadata: {name: upgrade}
spec:
  targetRef: {name: blog}
  type: Upgrade
  template: guarded-upgrade
  parameters: {targetVersion: 1.1.0}
  cancel: true
status:
  phase: Running
  execution:
    startLease: {holder: 5b95mv44mg, revokedAt: "2026-01-01T00:06:00Z"}
    stop: {phase: Cancelled, reason: CancelRequested, message: Cancelled., requestedAt: "2026-01-01T00:07:00Z"}
    undoingSince: "2026-01-01T00:08:00Z"
    timeoutPausedAt: "2026-01-01T00:06:30Z"
    timeoutCountsFrom: "2026-01-01T00:06:10Z"
  steps:
    - {name: BackingUp, state: Succeeded, message: Done., startedAt: "2026-01-01T00:06:00Z", finishedAt: "2026-01-01T00:07:00Z"}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: OperationSchedule
metadata: {name: nightly}
spec:
  schedule: "30 2 * * *"
  timeZone: Europe/Berlin
  operation: {targetRef: {name: blog}, type: Backup, parameters: {ttl: 720h}}
  suspend: true
  startingDeadlineSeconds: 600
  successfulHistoryLimit: 5
  failedHistoryLimit: 2
status:
  observedGeneration: 1
  conditions:
    - {type: Ready, status: "False", reason: Suspended, message: Suspended., observedGeneration: 1, lastTransitionTime: "2026-01-01T00:05:00Z"}
  lastScheduleTime: "2026-01-01T01:30:00Z"
  lastSuccessfulTime: "2026-01-01T01:35:00Z"
  nextScheduleTime: "2026-01-02T01:30:00Z"
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: OperationSchedule
metadata: {name: retained}
spec:
  schedule: "@hourly"
  operation: {targetRef: {name: blog}, type: Backup}
  retention: {last: 3, hourly: 24, daily: 7, weekly: 4, monthly: 12, yearly: 2}
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: FleetOperation
metadata: {name: nightly}
spec:
  selector:
    namespaceSelector: {matchLabels: {managed-by: vworkspace}}
    instanceSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [test]}]}
    catalogId: blog
  operation:
    type: Backup
    engine: velero
    template: backup.velero
    parameters: {storageLocation: cold}
    timeout: 2h
    waitTimeout: 12h
    approvals: {required: true}
    deletionPolicy: Retain
    ttlSecondsAfterFinished: 86400
  maxParallel: 5
  maxFailures: 3
  schedule: "0 2 * * *"
  timeZone: Europe/Berlin
  retention: {daily: 7, weekly: 4, monthly: 12}
  approvals: {required: true}
  ignoreWindows: true
status:
  phase: Running
  run: {number: 7, startedAt: "2126-01-01T01:00:00Z"}
  lastScheduleTime: "2126-01-01T01:00:00Z"
  nextScheduleTime: "2126-01-02T01:00:00Z"
---
apiVersion: ops.vworkspace.io/v1alpha1
kind: FleetOperation
metadata: {name: roll-out}
spec:
  operation: {type: Upgrade, parameters: {targetVersion: 1.2.0}}
  stages:
    - {name: canary, namespaceSelector: {matchLabels: {tier: early}}, instanceSelector: {matchLabels: {size: small}}, count: 1, soak: 10m}
    - {name: half, percent: 50}
  suspend: true
  cancel: true
status:
  observedGeneration: 1
  conditions:
    - {type: Cancelled, status: "True", reason: CancelRequested, message: Cancelled., observedGeneration: 1, lastTransitionTime: "2026-01-01T00:12:00Z"}
  phase: Cancelled
  stage: half
  counts: {total: 15, waiting: 5, running: 4, succeeded: 3, failed: 2, skipped: 1}
  failures: [{namespace: stored, name: blog, reason: SoakFailed, message: It is down., operation: roll-out-run1-0123456789ab}]
  skips: [{namespace: stored, name: restored, reason: UpToDate}]
  run: {number: 1, startedAt: "2026-01-01T00:10:00Z", finishedAt: "2026-01-01T00:12:00Z", soakingSince: "2026-01-01T00:11:00Z", workHash: 0123abcd}
  failedVersions: [{catalogId: blog, version: 1.2.0}]
