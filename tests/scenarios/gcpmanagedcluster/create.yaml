name: network
description: A custom network needs a subnet in the cluster's region.
cases:
  no network:
    network: null
    expect: {hooks: [mgcpmanagedcluster.kb.io, vgcpmanagedcluster.kb.io]}
  automatic subnets:
    network: {autoCreateSubnetworks: true}
    expect: allowed
  foreign subnets in a network that is not custom:
    network: {subnets: [{name: a, region: us-east1}]}
    expect: allowed
  a subnet in the region:
    network:
      autoCreateSubnetworks: false
      subnets: [{name: a, region: us-east1}, {name: b, region: europe-west1}]
    expect: {object: {spec: {network: {autoCreateSubnetworks: false}}}}
  no subnets:
    network: {autoCreateSubnetworks: false}
    expect: &required {denied: 'spec.network.subnet: Required value', code: 403}
  only foreign subnets:
    network: {autoCreateSubnetworks: false, subnets: [{name: a, region: us-east1}]}
    expect: *required
  subnets of the wrong type:
    network: {subnets: none}
    expect: {denied: spec.network.subnets, code: 400}
steps:
  - create: {file: ../fixtures/gcp-cluster.yaml, set: {/spec/network: "{case:network}"}}
    expect: "{case:expect}"
---
description: Keeps fields that no rule reads.
steps:
  - create:
      file: ../fixtures/gcp-cluster.yaml
      merge: {spec: {additionalLabels: {team: a}}}
  - get: gcpmanagedcluster/prod
