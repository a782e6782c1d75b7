apiVersion: v2
name: notes
description: An application with data, for the backup tests. It needs a node.
version: 1.0.0
