name: parent
description: A subnet's CIDR, network and regions cannot change, but its consumer can.
cases:
  the same CIDR in another spelling:
    before: {cidr: "2001:db8::/32"}
    change: {cidr: "2001:0DB8:0::1/32"}
    expect: allowed
  another CIDR:
    before: {}
    change: {cidr: 10.0.0.0/9}
    expect: {denied: CIDR change is disallowed, code: 422}
  no CIDR:
    before: {}
    change: {cidr: null}
    expect: {denied: 'spec.cidr: Invalid value: "null"', code: 422}
  another network:
    before: {}
    change: {network: {name: other}}
    expect: {denied: Network change is disallowed, code: 422}
  zones in another order:
    before: {regions: [{name: eu, availabilityZones: [a, b]}]}
    change: {regions: [{name: eu, availabilityZones: [b, a]}]}
    expect: {denied: Regions change is disallowed, code: 422}
  an empty list for no regions:
    before: {}
    change: {regions: []}
    expect: allowed
  a new consumer:
    before: {}
    change: {consumer: {apiVersion: v1, kind: ConfigMap, name: rack}}
    expect: allowed
given:
  - {file: ../fixtures/subnet.yaml, merge: {spec: "{case:before}"}}
steps:
  - patch: subnet/parent
    merge: {spec: "{case:change}"}
    expect: "{case:expect}"
---
name: child
description: A child's size and parent cannot change.
cases:
  another prefix:
    before: {}
    change: {prefixBits: 25}
    expect: {denied: Host identifier bits change is disallowed, code: 422}
  the same capacity in another spelling:
    before: &capacity {prefixBits: null, capacity: 1024}
    change: {capacity: 1Ki}
    expect: allowed
  another capacity:
    before: *capacity
    change: {capacity: 1k}
    expect: {denied: Capacity change is disallowed, code: 422}
  another parent:
    before: {}
    change: {parentSubnet: {name: other}}
    expect: {denied: Parent Subnet change is disallowed, code: 422}
given:
  - {file: ../fixtures/child-subnet.yaml, merge: {spec: "{case:before}"}}
steps:
  - patch: subnet/child
    merge: {spec: "{case:change}"}
    expect: "{case:expect}"
---
description: Tolerates a stored CIDR that does not parse.
given:
  - file: ../fixtures/subnet.yaml
    merge: {spec: {cidr: everything}}
    bypass: true
steps:
  - patch: subnet/parent
    merge: {metadata: {labels: {team: a}}}
