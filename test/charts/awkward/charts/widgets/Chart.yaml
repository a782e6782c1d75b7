apiVersion: v2
name: widgets
description: Holds the crds/ folder, which only a subchart can switch off.
version: 1.0.0
