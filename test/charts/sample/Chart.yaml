apiVersion: v2
name: sample
description: A small application that becomes ready without a node, and fails on request.
version: 1.0.0
