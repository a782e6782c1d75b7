# Shown in the ConfigMap named after the release. Secret <release>-rendered holds all values.
message: hello

service:
  enabled: true
  port: 80

ingress:
  enabled: false
  host: sample.example.com
  tls: false

# A Deployment. It becomes ready only on a cluster with a node.
workload:
  enabled: false
  image: ""
  command: [sh, -c, "trap exit TERM; sleep 86400 & wait"]

fail:
  # If set, rendering fails with an error that quotes this text.
  render: ""
  # If true, the API server refuses one object, so Helm records a failed release.
  apply: false
  # Like apply, but only at this chart version: an upgrade to it fails and is rolled back.
  applyAtVersion: ""
