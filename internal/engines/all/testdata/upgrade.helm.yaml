parameters:
  targetVersion: 2.0.0
  valuesPatch: {replicas: 2}
