# kube-apiserver is on loopback, so it can't publish itself to Pods.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: kubernetes
  namespace: default
  labels:
    kubernetes.io/service-name: kubernetes
addressType: IPv4
endpoints:
  - addresses: ["{{.Address}}"]
ports:
  - name: https
    port: 6443
