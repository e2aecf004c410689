description: Accepts exactly the minimums, in any spelling.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge:
        spec:
          volumeSize: "1e9"
          resources: {limits: {cpu: "0.25", memory: 500000000}, requests: {cpu: 10000u, memory: 50000k}}
---
description: Rejects a low CPU limit.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {resources: {limits: {cpu: 249m}}}}
    expect: {denied: 'limits cpu is too small, min 250m', code: 403}
---
description: Rejects a low memory limit.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {resources: {limits: {memory: 476Mi}}}}
    expect: {denied: 'limits memory is too small, min 500M', code: 403}
---
description: Rejects a low CPU request.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {resources: {requests: {cpu: 9m}}}}
    expect: {denied: 'requests cpu is too small, min 10m', code: 403}
---
description: Rejects a low memory request.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {resources: {requests: {memory: 49M}}}}
    expect: {denied: 'requests memory is too small, min 50M', code: 403}
---
description: Rejects a small volume.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {volumeSize: 953Mi}}
    expect: {denied: 'volume size is too small, min 1G', code: 403}
---
description: Counts a missing key as zero.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {resources: {limits: {cpu: null, memory: null}}}}
    expect: {denied: [limits cpu is too small, limits memory is too small]}
---
description: Rejects a volume size that is no quantity.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {volumeSize: 10GB}}
    expect: {denied: 'spec.volumeSize: Invalid value: "10GB"', code: 403}
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {volumeSize: " 10G"}}
    expect: {denied: must be a quantity, code: 403}
---
description: Leaves an unknown type to the schema.
steps:
  - create:
      file: ../fixtures/database.yaml
      merge: {spec: {type: oracle}}
    expect: {invalid: Unsupported value}
