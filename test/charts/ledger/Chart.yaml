apiVersion: v2
name: ledger
description: PostgreSQL on one volume, and a writer whose files on another must agree with it. It needs a node.
version: 1.0.0
