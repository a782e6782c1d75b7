apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection:
  kubeconfig: {{printf "%q" .Kubeconfig}}
hostnameOverride: "{{.Name}}"
clusterCIDR: "{{.PodRange}}"
mode: iptables
iptables:
  # Replies then come back through the node, with or without br_netfilter.
  masqueradeAll: true
oomScoreAdj: 0
# Zero leaves the machine's settings alone.
conntrack:
  maxPerCore: 0
  min: 0
  tcpEstablishedTimeout: 0s
  tcpCloseWaitTimeout: 0s
