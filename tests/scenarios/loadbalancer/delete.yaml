description: Accepts an unused balancer.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
  - file: ../fixtures/balancer.yaml
steps:
  - delete: lb/shop
---
description: Waits for its upstream clusters.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
  - file: ../fixtures/balancer.yaml
    merge: {spec: {upstream-clusters: [east, west]}}
steps:
  - delete: lb/shop
    expect: {denied: "LB {namespace}/shop has upstream clusters, can't delete: [east west]", code: 403}
  - patch: lb/shop
    merge: {spec: {upstream-clusters: []}}
  - delete: lb/shop
