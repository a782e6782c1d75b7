# Two replicas of each program, on the etcd cluster of artifacts/etcd. See docs/high-availability.md.
apiserver:
  replicas: 2
controller:
  replicas: 2
storage:
  etcd:
    endpoints:
      - https://vworkspace-etcd-0.vworkspace-etcd:2379
      - https://vworkspace-etcd-1.vworkspace-etcd:2379
      - https://vworkspace-etcd-2.vworkspace-etcd:2379
    clientSecret: vworkspace-etcd-client
