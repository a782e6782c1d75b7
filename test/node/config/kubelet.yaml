apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: {{file "ca.crt"}}
tlsCertFile: {{file "kubelet.crt"}}
tlsPrivateKeyFile: {{file "kubelet.key"}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
protectKernelDefaults: true
volumePluginDir: /var/lib/kubelet/volume-plugins
maxPods: 200
# Nothing answers there, but without an address every Pod gets a warning.
clusterDNS: ["{{.Address}}"]
clusterDomain: cluster.local
resolvConf: ""
# The disk and the memory are the machine's, and an image can't be pulled again.
evictionHard:
  memory.available: "0%"
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
