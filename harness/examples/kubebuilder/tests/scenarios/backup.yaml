name: missing-store
steps:
  - create: {file: ../../config/samples/v1_backup.yaml}
    expect: {denied: the store vault does not exist}
---
name: conversion
description: A backup is defaulted, whichever version it is written in.
given:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: vault}}
steps:
  - create:
      apiVersion: example.com/v1alpha1
      kind: Backup
      metadata: {name: nightly}
      spec: {bucket: vault}
    # The manager's cache may not have the ConfigMap yet.
    settle: true
  - get: backup/nightly
    apiVersion: example.com/v1
    expect:
      object: {metadata: {annotations: null}, spec: {store: vault, keep: 7}}
