description: Accepts the same CIDR in another spelling.
given:
  - file: ../fixtures/subnet.yaml
    merge: {spec: {cidr: "2001:db8::/32"}}
steps:
  - patch: subnet/parent
    merge: {spec: {cidr: "2001:0DB8:0::1/32"}}
---
description: Rejects another CIDR.
given:
  - file: ../fixtures/subnet.yaml
steps:
  - patch: subnet/parent
    merge: {spec: {cidr: 10.0.0.0/9}}
    expect: {denied: CIDR change is disallowed, code: 422}
  - patch: subnet/parent
    merge: {spec: {cidr: null}}
    expect: {denied: 'spec.cidr: Invalid value: "null"', code: 422}
---
description: Rejects another prefix.
given:
  - file: ../fixtures/child-subnet.yaml
steps:
  - patch: subnet/child
    merge: {spec: {prefixBits: 25}}
    expect: {denied: Host identifier bits change is disallowed, code: 422}
---
description: Accepts the same capacity in another spelling.
given:
  - file: ../fixtures/child-subnet.yaml
    merge: {spec: {prefixBits: null, capacity: 1024}}
steps:
  - patch: subnet/child
    merge: {spec: {capacity: 1Ki}}
---
description: Rejects another capacity.
given:
  - file: ../fixtures/child-subnet.yaml
    merge: {spec: {prefixBits: null, capacity: 1024}}
steps:
  - patch: subnet/child
    merge: {spec: {capacity: 1k}}
    expect: {denied: Capacity change is disallowed, code: 422}
---
description: Rejects another parent.
given:
  - file: ../fixtures/child-subnet.yaml
steps:
  - patch: subnet/child
    merge: {spec: {parentSubnet: {name: other}}}
    expect: {denied: Parent Subnet change is disallowed, code: 422}
---
description: Rejects another network.
given:
  - file: ../fixtures/subnet.yaml
steps:
  - patch: subnet/parent
    merge: {spec: {network: {name: other}}}
    expect: {denied: Network change is disallowed, code: 422}
---
description: Rejects zones in another order.
given:
  - file: ../fixtures/subnet.yaml
    merge: {spec: {regions: [{name: eu, availabilityZones: [a, b]}]}}
steps:
  - patch: subnet/parent
    merge: {spec: {regions: [{name: eu, availabilityZones: [b, a]}]}}
    expect: {denied: Regions change is disallowed, code: 422}
---
description: Takes no regions and an empty list for the same.
given:
  - file: ../fixtures/subnet.yaml
steps:
  - patch: subnet/parent
    merge: {spec: {regions: []}}
---
description: Accepts a new consumer.
given:
  - file: ../fixtures/subnet.yaml
steps:
  - patch: subnet/parent
    merge: {spec: {consumer: {apiVersion: v1, kind: ConfigMap, name: rack}}}
---
description: Tolerates a stored CIDR that does not parse.
given:
  - file: ../fixtures/subnet.yaml
    merge: {spec: {cidr: everything}}
    bypass: true
steps:
  - patch: subnet/parent
    merge: {metadata: {labels: {team: a}}}
