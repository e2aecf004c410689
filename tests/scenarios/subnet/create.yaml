name: cidr
description: A top-level subnet has a CIDR of either family, and no other size.
cases:
  IPv4: {spec: {cidr: 10.0.0.0/8}, expect: allowed}
  IPv6: {spec: {cidr: "2001:db8::/32"}, expect: allowed}
  no prefix: {spec: {cidr: 10.0.0.0}, expect: &malformed {denied: must be a CIDR, code: 422}}
  a leading zero: {spec: {cidr: 010.0.0.0/8}, expect: *malformed}
  too long a prefix: {spec: {cidr: 10.0.0.0/33}, expect: *malformed}
  a zone: {spec: {cidr: "fe80::1%eth0/64"}, expect: *malformed}
  a second size:
    spec: {prefixBits: 8}
    expect: {denied: value should be set for the one of the following fields, code: 422}
steps:
  - create: {file: ../fixtures/subnet.yaml, merge: {spec: "{case:spec}"}}
    expect: "{case:expect}"
---
name: child
description: Only a subnet with a parent may give its size as a prefix.
cases:
  a prefix: {spec: {prefixBits: 24}, expect: allowed}
  a prefix of zero: {spec: {prefixBits: 0}, expect: allowed}
  no size:
    spec: {prefixBits: null}
    expect: {denied: value should be set for the one of the following fields, code: 422}
  no parent:
    spec: {parentSubnet: null}
    expect: {denied: cidr should be set explicitly, code: 422}
steps:
  - create: {file: ../fixtures/child-subnet.yaml, merge: {spec: "{case:spec}"}}
    expect: "{case:expect}"
---
name: capacity
description: A capacity is a quantity between 1 and 2^128.
cases:
  the least: {capacity: 1, expect: allowed}
  the greatest: {capacity: "340282366920938463463374607431768211456", expect: allowed}
  below one:
    capacity: 999m
    expect: &outside {denied: capacity value should be between 1 and 2^128, code: 422}
  above the IPv6 space: {capacity: "340282366920938463463374607431768211457", expect: *outside}
  a huge exponent: {capacity: "1e2000000000", expect: *outside}
  no quantity:
    capacity: "1e1.5"
    expect: {denied: 'spec.capacity: Invalid value: "1e1.5"', code: 422}
steps:
  - create:
      file: ../fixtures/child-subnet.yaml
      set: {/spec/prefixBits: null, /spec/capacity: "{case:capacity}"}
    expect: "{case:expect}"
---
name: regions
description: Regions are unique, and so are the zones of each.
cases:
  one zone in two regions:
    regions: [{name: eu, availabilityZones: [a, b]}, {name: us, availabilityZones: [a]}]
    expect: allowed
  a repeated region:
    regions: [{name: eu, availabilityZones: [a]}, {name: eu, availabilityZones: [b]}]
    expect: {denied: region values should be unique, code: 422}
  a repeated zone:
    regions: [{name: eu, availabilityZones: [a]}, {name: us, availabilityZones: [b, b]}]
    expect: {denied: 'spec.regions[1].availabilityZones', code: 422}
steps:
  - create: {file: ../fixtures/subnet.yaml, set: {/spec/regions: "{case:regions}"}}
    expect: "{case:expect}"
---
name: consumer
description: A consumer's version must parse.
cases:
  a version: {consumer: {apiVersion: v1, kind: ConfigMap, name: rack}, expect: allowed}
  no version:
    consumer: {apiVersion: a/b/c, kind: Rack, name: rack}
    expect: {denied: 'unexpected GroupVersion string: a/b/c', code: 422}
steps:
  - create: {file: ../fixtures/subnet.yaml, set: {/spec/consumer: "{case:consumer}"}}
    expect: "{case:expect}"
