description: Accepts a larger volume.
given:
  - file: ../fixtures/database.yaml
steps:
  - patch: kls/db
    merge: {spec: {volumeSize: 10Gi}}
---
description: Accepts the same volume in another spelling.
given:
  - file: ../fixtures/database.yaml
steps:
  - patch: kls/db
    merge: {spec: {volumeSize: 10000M}}
---
description: Accepts resources below the minimums.
given:
  - file: ../fixtures/database.yaml
steps:
  - patch: kls/db
    merge: {spec: {resources: {limits: {cpu: 1m}}}}
---
description: Rejects a smaller volume.
given:
  - file: ../fixtures/database.yaml
steps:
  - patch: kls/db
    merge: {spec: {volumeSize: 9Gi}}
    expect: {denied: volume size can not be decreased, code: 403}
---
description: Rejects another type.
given:
  - file: ../fixtures/database.yaml
steps:
  - patch: kls/db
    merge: {spec: {type: mysql}}
    expect: {denied: type can not be changed, code: 403}
---
description: Rejects a new volume size that is no quantity.
given:
  - file: ../fixtures/database.yaml
steps:
  - patch: kls/db
    merge: {spec: {volumeSize: lots}}
    expect: {denied: 'spec.volumeSize: Invalid value: "lots"', code: 403}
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
