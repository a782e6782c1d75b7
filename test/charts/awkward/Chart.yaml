apiVersion: v2
name: awkward
description: A switch for each awkward thing that real charts do. Its Pods need a node.
version: 1.0.0
dependencies:
  - {name: cache, version: 1.0.0, condition: cache.enabled}
  - {name: widgets, version: 1.0.0, condition: widgets.enabled}
