description: Resources and the volume are quantities, and none is below its minimum.
cases:
  exactly the minimums, in any spelling:
    spec:
      volumeSize: "1e9"
      resources: {limits: {cpu: "0.25", memory: 500000000}, requests: {cpu: 10000u, memory: 50000k}}
    expect: allowed
  a low CPU limit:
    spec: {resources: {limits: {cpu: 249m}}}
    expect: {denied: 'limits cpu is too small, min 250m', code: 403}
  a low memory limit:
    spec: {resources: {limits: {memory: 476Mi}}}
    expect: {denied: 'limits memory is too small, min 500M', code: 403}
  a low CPU request:
    spec: {resources: {requests: {cpu: 9m}}}
    expect: {denied: 'requests cpu is too small, min 10m', code: 403}
  a low memory request:
    spec: {resources: {requests: {memory: 49M}}}
    expect: {denied: 'requests memory is too small, min 50M', code: 403}
  a small volume:
    spec: {volumeSize: 953Mi}
    expect: {denied: 'volume size is too small, min 1G', code: 403}
  missing keys, which count as zero:
    spec: {resources: {limits: {cpu: null, memory: null}}}
    expect: {denied: [limits cpu is too small, limits memory is too small]}
  a volume in an unknown unit:
    spec: {volumeSize: 10GB}
    expect: {denied: 'spec.volumeSize: Invalid value: "10GB"', code: 403}
  a blank before the volume:
    spec: {volumeSize: " 10G"}
    expect: {denied: must be a quantity, code: 403}
  an unknown type, which is left to the schema:
    spec: {type: oracle}
    expect: {invalid: Unsupported value}
steps:
  - create: {file: ../fixtures/database.yaml, merge: {spec: "{case:spec}"}}
    expect: "{case:expect}"
