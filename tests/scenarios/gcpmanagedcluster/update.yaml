description: Accepts a change of labels.
given:
  - file: ../fixtures/gcp-cluster.yaml
steps:
  - patch: gcpmanagedcluster/prod
    merge: {spec: {additionalLabels: {team: a}}}
---
description: Accepts a custom network without subnets later.
given:
  - file: ../fixtures/gcp-cluster.yaml
steps:
  - patch: gcpmanagedcluster/prod
    merge: {spec: {network: {autoCreateSubnetworks: false}}}
---
description: Accepts the same credentials again.
given:
  - file: ../fixtures/gcp-cluster.yaml
    merge: {spec: {credentialsRef: {name: key, namespace: secrets}}}
steps:
  - update:
      file: ../fixtures/gcp-cluster.yaml
      merge: {spec: {credentialsRef: {name: key, namespace: secrets}}}
---
description: Rejects another project.
given:
  - file: ../fixtures/gcp-cluster.yaml
steps:
  - patch: gcpmanagedcluster/prod
    merge: {spec: {project: other}}
    expect: {denied: 'spec.Project: Invalid value', code: 422}
---
description: Rejects another region.
given:
  - file: ../fixtures/gcp-cluster.yaml
steps:
  - patch: gcpmanagedcluster/prod
    merge: {spec: {region: us-east1}}
    expect: {denied: 'spec.Region: Invalid value', code: 422}
---
description: Rejects added credentials.
given:
  - file: ../fixtures/gcp-cluster.yaml
steps:
  - patch: gcpmanagedcluster/prod
    merge: {spec: {credentialsRef: {name: key, namespace: secrets}}}
    expect: {denied: 'spec.CredentialsRef: Invalid value', code: 422}
---
description: Rejects other credentials.
given:
  - file: ../fixtures/gcp-cluster.yaml
    merge: {spec: {credentialsRef: {name: key, namespace: secrets}}}
steps:
  - patch: gcpmanagedcluster/prod
    merge: {spec: {credentialsRef: {name: other}}}
    expect: {denied: 'spec.CredentialsRef: Invalid value', code: 422}
---
description: Rejects removed credentials.
given:
  - file: ../fixtures/gcp-cluster.yaml
    merge: {spec: {credentialsRef: {name: key, namespace: secrets}}}
steps:
  - patch: gcpmanagedcluster/prod
    merge: {spec: {credentialsRef: null}}
    expect: {denied: 'spec.CredentialsRef: Invalid value', code: 422}
---
description: Names every changed field.
given:
  - file: ../fixtures/gcp-cluster.yaml
steps:
  - patch: gcpmanagedcluster/prod
    merge: {spec: {project: other, region: us-east1}}
    expect: {denied: [spec.Project, spec.Region]}
