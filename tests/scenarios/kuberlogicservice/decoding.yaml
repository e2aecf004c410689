description: Rejects an update to values that Go cannot decode.
given:
  - file: ../fixtures/database.yaml
steps:
  - patch: kls/db
    merge:
      spec:
        replicas: -3000000000
        resources: {limits: {cpu: "1e1.5"}, requests: {ephemeral-storage: "1e-999999999"}}
    expect: {denied: 'spec.resources.limits.cpu: Invalid value: "1e1.5"', code: 403}
---
description: Tolerates and repairs a stored limit that Go cannot decode.
given:
  - file: ../fixtures/database.yaml
    merge: {spec: {resources: {limits: {cpu: "1e1.5"}}}}
    bypass: true
steps:
  - patch: kls/db
    merge: {spec: {resources: {limits: {memory: 2G}}}}
    expect: allowed
  - patch: kls/db
    merge: {spec: {resources: {limits: {cpu: 1}}}}
    expect: allowed
