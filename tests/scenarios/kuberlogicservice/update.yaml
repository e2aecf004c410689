name: fields
description: The volume can only grow, and the type cannot change.
cases:
  a larger volume: {change: {volumeSize: 10Gi}, expect: allowed}
  the same volume in another spelling: {change: {volumeSize: 10000M}, expect: allowed}
  resources below the minimums: {change: {resources: {limits: {cpu: 1m}}}, expect: allowed}
  a smaller volume:
    change: {volumeSize: 9Gi}
    expect: {denied: volume size can not be decreased, code: 403}
  a volume that is no quantity:
    change: {volumeSize: lots}
    expect: {denied: 'spec.volumeSize: Invalid value: "lots"', code: 403}
  another type:
    change: {type: mysql}
    expect: {denied: type can not be changed, code: 403}
given:
  - file: ../fixtures/database.yaml
steps:
  - patch: kls/db
    merge: {spec: "{case:change}"}
    expect: "{case:expect}"
---
description: Tolerates and repairs a stored size that is no quantity.
given:
  - file: ../fixtures/database.yaml
    merge: {spec: {volumeSize: lots}}
    bypass: true
steps:
  - patch: kls/db
    merge: {spec: {replicas: 2}}
  - patch: kls/db
    merge: {spec: {volumeSize: 1G}}
