description: Accepts a CIDR of either family.
steps:
  - create: {file: ../fixtures/subnet.yaml}
  - create:
      file: ../fixtures/subnet.yaml
      merge: {metadata: {name: six}, spec: {cidr: "2001:db8::/32"}}
---
description: Accepts a child by its prefix, zero too.
steps:
  - create: {file: ../fixtures/child-subnet.yaml}
  - create:
      file: ../fixtures/child-subnet.yaml
      merge: {metadata: {name: all}, spec: {prefixBits: 0}}
---
description: Accepts the least and the greatest capacity.
steps:
  - create:
      file: ../fixtures/child-subnet.yaml
      merge: {spec: {prefixBits: null, capacity: 1}}
  - create:
      file: ../fixtures/child-subnet.yaml
      merge: {metadata: {name: all}, spec: {prefixBits: null, capacity: "340282366920938463463374607431768211456"}}
---
description: Rejects a capacity below one.
steps:
  - create:
      file: ../fixtures/child-subnet.yaml
      merge: {spec: {prefixBits: null, capacity: 999m}}
    expect: {denied: capacity value should be between 1 and 2^128, code: 422}
---
description: Rejects a capacity above the IPv6 space.
steps:
  - create:
      file: ../fixtures/child-subnet.yaml
      merge: {spec: {prefixBits: null, capacity: "340282366920938463463374607431768211457"}}
    expect: {denied: capacity value should be between 1 and 2^128, code: 422}
  - create:
      file: ../fixtures/child-subnet.yaml
      merge: {spec: {prefixBits: null, capacity: "1e2000000000"}}
    expect: {denied: capacity value should be between 1 and 2^128, code: 422}
---
description: Rejects a capacity that is no quantity.
steps:
  - create:
      file: ../fixtures/child-subnet.yaml
      merge: {spec: {prefixBits: null, capacity: "1e1.5"}}
    expect: {denied: 'spec.capacity: Invalid value: "1e1.5"', code: 422}
---
description: Rejects a subnet without a size.
steps:
  - create:
      file: ../fixtures/child-subnet.yaml
      merge: {spec: {prefixBits: null}}
    expect: {denied: value should be set for the one of the following fields, code: 422}
---
description: Rejects two sizes.
steps:
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {prefixBits: 8}}
    expect: {denied: value should be set for the one of the following fields, code: 422}
---
description: Rejects a top-level subnet without a CIDR.
steps:
  - create:
      file: ../fixtures/child-subnet.yaml
      merge: {spec: {parentSubnet: null}}
    expect: {denied: cidr should be set explicitly, code: 422}
---
description: Rejects a malformed CIDR.
steps:
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {cidr: 10.0.0.0}}
    expect: {denied: must be a CIDR, code: 422}
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {cidr: 010.0.0.0/8}}
    expect: {denied: must be a CIDR, code: 422}
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {cidr: 10.0.0.0/33}}
    expect: {denied: must be a CIDR, code: 422}
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {cidr: "fe80::1%eth0/64"}}
    expect: {denied: must be a CIDR, code: 422}
---
description: Accepts one zone in two regions.
steps:
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {regions: [{name: eu, availabilityZones: [a, b]}, {name: us, availabilityZones: [a]}]}}
---
description: Rejects a repeated region.
steps:
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {regions: [{name: eu, availabilityZones: [a]}, {name: eu, availabilityZones: [b]}]}}
    expect: {denied: region values should be unique, code: 422}
---
description: Rejects a repeated zone.
steps:
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {regions: [{name: eu, availabilityZones: [a]}, {name: us, availabilityZones: [b, b]}]}}
    expect: {denied: 'spec.regions[1].availabilityZones', code: 422}
---
description: Accepts a consumer.
steps:
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {consumer: {apiVersion: v1, kind: ConfigMap, name: rack}}}
---
description: Rejects a consumer whose version does not parse.
steps:
  - create:
      file: ../fixtures/subnet.yaml
      merge: {spec: {consumer: {apiVersion: a/b/c, kind: Rack, name: rack}}}
    expect: {denied: 'unexpected GroupVersion string: a/b/c', code: 422}
