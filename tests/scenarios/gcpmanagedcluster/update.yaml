name: fields
description: The project, the region and the lack of credentials cannot change, but the rest can.
cases:
  labels:
    change: {additionalLabels: {team: a}}
    expect: allowed
  a custom network without subnets:
    change: {network: {autoCreateSubnetworks: false}}
    expect: allowed
  another project:
    change: {project: other}
    expect: {denied: 'spec.Project: Invalid value', code: 422}
  another region:
    change: {region: us-east1}
    expect: {denied: 'spec.Region: Invalid value', code: 422}
  both at once:
    change: {project: other, region: us-east1}
    expect: {denied: [spec.Project, spec.Region]}
  added credentials:
    change: {credentialsRef: {name: key, namespace: secrets}}
    expect: {denied: 'spec.CredentialsRef: Invalid value', code: 422}
given:
  - file: ../fixtures/gcp-cluster.yaml
steps:
  - patch: gcpmanagedcluster/prod
    merge: {spec: "{case:change}"}
    expect: "{case:expect}"
---
name: credentials
description: Credentials cannot change.
cases:
  the same again: {credentials: &key {name: key, namespace: secrets}, expect: allowed}
  others:
    credentials: {name: other, namespace: secrets}
    expect: &changed {denied: 'spec.CredentialsRef: Invalid value', code: 422}
  none: {credentials: null, expect: *changed}
given:
  - {file: ../fixtures/gcp-cluster.yaml, set: {/spec/credentialsRef: *key}}
steps:
  - update: {file: ../fixtures/gcp-cluster.yaml, set: {/spec/credentialsRef: "{case:credentials}"}}
    expect: "{case:expect}"
