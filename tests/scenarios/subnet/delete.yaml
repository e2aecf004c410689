description: Accepts an unused subnet.
given:
  - file: ../fixtures/subnet.yaml
steps:
  - delete: subnet/parent
    expect: {hooks: [vsubnet.kb.io]}
---
description: Accepts a subnet whose children are not finished.
given:
  - file: ../fixtures/subnet.yaml
  - file: ../fixtures/child-subnet.yaml
    merge: {status: {state: Processing}}
  - file: ../fixtures/ip.yaml
    merge: {status: {state: Failed}}
steps:
  - delete: subnet/parent
---
description: Accepts a subnet beside another one's children.
given:
  - file: ../fixtures/subnet.yaml
  - file: ../fixtures/ip.yaml
    merge: {spec: {subnet: {name: other}}, status: {state: Finished}}
steps:
  - delete: subnet/parent
---
description: Waits for a finished child subnet.
given:
  - file: ../fixtures/subnet.yaml
  - file: ../fixtures/child-subnet.yaml
    merge: {status: {state: Finished}}
steps:
  - delete: subnet/parent
    expect: {denied: Subnet is still in use by another subnets, code: 422}
  - delete: subnet/child
  - delete: subnet/parent
---
description: Waits for an IP that has just finished.
given:
  - file: ../fixtures/subnet.yaml
  - file: ../fixtures/ip.yaml
steps:
  - patch: ip/gateway
    merge: {status: {state: Finished}}
    subresource: status
  - delete: subnet/parent
    expect: {denied: Subnet is still in use by IPs, code: 422}
  - delete: ip/gateway
  - delete: subnet/parent
---
description: Waits for its consumer.
given:
  - file: ../fixtures/subnet.yaml
    merge: {spec: {consumer: {apiVersion: v1, kind: ConfigMap, name: rack}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: rack}}
steps:
  - delete: subnet/parent
    expect: {denied: Consumer is not deleted, code: 422}
  - delete: configmap/rack
  - delete: subnet/parent
---
description: Accepts a consumer that is being deleted.
given:
  - file: ../fixtures/subnet.yaml
    merge: {spec: {consumer: {apiVersion: v1, kind: ConfigMap, name: rack}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: rack, finalizers: [example.com/hold]}}
steps:
  - delete: configmap/rack
  - delete: subnet/parent
---
description: Rejects a consumer whose kind is not served.
given:
  - file: ../fixtures/subnet.yaml
    merge: {spec: {consumer: {apiVersion: example.com/v1, kind: Rack, name: rack}}}
steps:
  - delete: subnet/parent
    expect: {denied: 'kind "Rack" is not served', code: 422}
  - patch: subnet/parent
    merge: {spec: {consumer: null}}
---
description: Names a consumer that it may not read.
given:
  - file: ../fixtures/subnet.yaml
    merge: {spec: {consumer: {apiVersion: v1, kind: Secret, name: rack}}}
steps:
  - delete: subnet/parent
    expect: {denied: 'cannot get resource "secrets"', code: 422}
  - patch: subnet/parent
    merge: {spec: {consumer: null}}
---
description: Warns of a consumer whose version does not parse.
given:
  - file: ../fixtures/subnet.yaml
  - file: ../fixtures/ip.yaml
    merge: {status: {state: Finished}}
steps:
  - patch: subnet/parent
    merge: {spec: {consumer: {apiVersion: a/b/c, kind: Rack, name: rack}}}
  - delete: subnet/parent
    expect: {denied: still in use by IPs, warnings: [unable to parse APIVersion]}
  - delete: ip/gateway
  - delete: subnet/parent
    expect: {warnings: [unable to parse APIVersion]}
---
description: Checks each subnet of a collection.
given:
  - file: ../fixtures/subnet.yaml
  - file: ../fixtures/child-subnet.yaml
steps:
  - deleteCollection: subnets
