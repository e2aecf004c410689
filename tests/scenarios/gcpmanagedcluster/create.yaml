description: Accepts a cluster without a network.
steps:
  - create: {file: ../fixtures/gcp-cluster.yaml}
    expect: {hooks: [mgcpmanagedcluster.kb.io, vgcpmanagedcluster.kb.io]}
---
description: Accepts automatic subnets.
steps:
  - create:
      file: ../fixtures/gcp-cluster.yaml
      merge: {spec: {network: {autoCreateSubnetworks: true}}}
---
description: Accepts foreign subnets unless the network is custom.
steps:
  - create:
      file: ../fixtures/gcp-cluster.yaml
      merge: {spec: {network: {subnets: [{name: a, region: us-east1}]}}}
---
description: Accepts a custom network with a subnet in the region.
steps:
  - create:
      file: ../fixtures/gcp-cluster.yaml
      merge:
        spec:
          network:
            autoCreateSubnetworks: false
            subnets: [{name: a, region: us-east1}, {name: b, region: europe-west1}]
    expect: {object: {spec: {network: {autoCreateSubnetworks: false}}}}
---
description: Rejects a custom network without subnets.
steps:
  - create:
      file: ../fixtures/gcp-cluster.yaml
      merge: {spec: {network: {autoCreateSubnetworks: false}}}
    expect: {denied: 'spec.network.subnet: Required value', code: 403}
---
description: Rejects a custom network with only foreign subnets.
steps:
  - create:
      file: ../fixtures/gcp-cluster.yaml
      merge: {spec: {network: {autoCreateSubnetworks: false, subnets: [{name: a, region: us-east1}]}}}
    expect: {denied: 'spec.network.subnet: Required value', code: 403}
---
description: Keeps fields that no rule reads.
steps:
  - create:
      file: ../fixtures/gcp-cluster.yaml
      merge: {spec: {additionalLabels: {team: a}}}
  - get: gcpmanagedcluster/prod
---
description: Rejects a field of the wrong type by its name.
steps:
  - create:
      file: ../fixtures/gcp-cluster.yaml
      merge: {spec: {network: {subnets: none}}}
    expect: {denied: spec.network.subnets, code: 400}
