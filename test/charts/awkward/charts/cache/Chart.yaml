apiVersion: v2
name: cache
description: A subchart whose objects share no label with those of its parent.
version: 1.0.0
