# By default: ConfigMap, Service and Deployment <release>, and claim <release>-data.
# Every Pod meets the restricted Pod Security level, and its container is named main.
#
# The Pods of the Deployment, the StatefulSet and the DaemonSet are ready unless one of these files exists:
#   /tmp/unready   until the Pod is replaced
#   /data/unready  as long as the volume holds it

# Any image with a shell. This one is the test node's.
image: registry.test/shell:1
# Shown in ConfigMap <release>, beside the chart's version. A change upgrades the release and restarts no Pod.
message: hello
# An annotation on the workloads' Pods. A change replaces them.
rollout: ""
# Puts .Chart.Version, as it is, in a label of the chart's own objects. A version with "+" makes that label invalid.
versionLabel: false
# The Pods have fsGroup 1000, so the kubelet changes the group and mode of each file on their claims as they start.
fsGroup: true

# What a crashing container or a failing hook prints to its standard error, and its exit code.
failure:
  message: "FATAL: the configuration is broken"
  exitCode: 3

# Deployment <release>, with claim <release>-data at /data.
deployment:
  enabled: true
  replicas: 1
  # Recreate or RollingUpdate. With the second, the old Pod runs on during a failing upgrade.
  strategy: Recreate
  # The container fails as soon as it starts.
  crash: false
  # An init container, named init, fails.
  crashInit: false
  # The image doesn't exist.
  badImage: false
  # The container runs, but is never ready.
  unready: false

# Ingress <release>, for the Deployment's Service.
ingress:
  enabled: false
  host: ""

# StatefulSet <release>-db and its headless Service. Each Pod has claim data-<release>-db-<n> at /data.
statefulSet:
  enabled: false
  replicas: 1
  # RollingUpdate or OnDelete.
  strategy: RollingUpdate
  # These four are as for the Deployment.
  crash: false
  crashInit: false
  badImage: false
  unready: false
  # With Delete, Kubernetes deletes the claims with the StatefulSet, or as it is scaled down.
  retention:
    whenDeleted: Retain
    whenScaled: Retain

# DaemonSet <release>-agent. Its /data is an emptyDir.
daemonSet:
  enabled: false
  # These four are as for the Deployment.
  crash: false
  crashInit: false
  badImage: false
  unready: false

# CronJob <release>-cron, which ends at once.
cronJob:
  enabled: false
  schedule: "* * * * *"
  # Adds CronJob <release>-paused, which the chart itself suspends.
  paused: false

# Job <release>-job, which is no hook and stays when it has finished. It mounts the Deployment's claim.
job:
  enabled: false

# HorizontalPodAutoscaler <release>. The Deployment then states no replicas.
autoscaler:
  enabled: false
  minReplicas: 2

affinity:
  # The Deployment's Pods must share a node with the StatefulSet's.
  nearDatabase: false
  # No two Pods of the Deployment share a node. On one node, a second replica or a rolling update waits for ever.
  spread: false
  # The Deployment's Pods need a node that doesn't exist.
  unschedulable: false

claims:
  # For all but the subchart's; by default the cluster's. The node's class directory-wait binds a claim only for a Pod.
  storageClass: ""
  # For all but the subchart's and the StatefulSet's.
  size: 16Mi
  # Claim <release>-data. Without it, and without existingClaim, the Deployment's /data is an emptyDir.
  data: true
  # The Deployment mounts this claim, and the chart no longer makes <release>-data.
  existingClaim: ""
  # Claim <release>-shared, at /shared in the Deployment, the StatefulSet and the DaemonSet.
  shared: false
  # Claim <release>-kept, annotated helm.sh/resource-policy: keep, at /kept in those three.
  kept: false
  # Claim <release>-unmounted, which nothing mounts.
  unmounted: false
  # Claim <release>-cron, which only the CronJob mounts, at /data. It brings the CronJob with it.
  cronJob: false

# Each generated password is key "password" of a Secret, and file /secrets/<switch>/password in the three workloads.
# Like a database, a Pod copies it to /data/password-<switch> on first use, and isn't ready while the two differ.
# A running Pod sees a changed Secret within about a minute, and a new Pod at once.
passwords:
  # Secret <release>-lookup keeps its password, by lookup, as long as it exists.
  lookup: false
  # Secret <release>-random gets a new password each time the chart is rendered.
  random: false
  # Secret <release>-hook is a pre-install hook. It outlives an uninstall, and the next install replaces it.
  hook: false
  # The first two Secrets are immutable, so an upgrade that changes one is refused.
  immutable: false

hooks:
  # A hook <release>-<phase> for each of these: pre-install, post-install, pre-upgrade, post-upgrade,
  # pre-rollback, post-rollback, pre-delete, post-delete, test.
  phases: []
  # The hooks of these phases fail. They needn't be listed above.
  fail: []
  # Job or Pod.
  kind: Job
  # How long each hook runs.
  seconds: 0
  # Any of before-hook-creation, hook-succeeded and hook-failed. Helm takes an empty list as the first.
  deletePolicy: [before-hook-creation]
  # Claim <release>-hook is a pre-install hook, at /hook in the three workloads.
  # It outlives an uninstall, and under plain Helm the next install deletes it and makes another.
  claim: false

# ClusterRole <namespace>-<release>, which the deployer may not create.
clusterRole: false

# A subchart with labels of its own: Deployment and claim <release>-cache, mounted at /data.
cache:
  enabled: false

# A subchart whose crds/ folder defines widgets.awkward.test, with Widget <release>. The deployer may create neither.
widgets:
  enabled: false
