description: Rejects values that Go cannot decode.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge:
        spec:
          minReadySeconds: 3000000000
          progressDeadlineSeconds: 3000000000
          revisionHistoryLimit: 3000000000
          strategy: {rollingUpdate: {maxSurge: 3000000000, maxUnavailable: -3000000000}}
          template: {spec: {nodeDrainTimeout: 1d}}
    expect: {denied: "spec.strategy.rollingUpdate.maxSurge: Invalid value: 3000000000", code: 422}
---
description: Accepts the largest values that Go can decode.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge:
        spec:
          replicas: 2147483647
          strategy: {rollingUpdate: {maxSurge: 2147483647, maxUnavailable: 3000000000%}}
          template: {spec: {nodeDrainTimeout: 2562047h47m}}
    expect: allowed
