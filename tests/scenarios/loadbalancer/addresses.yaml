description: A dry run shows an address and takes none.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: trial}}
    dryRun: true
    expect: {object: {spec: {public-address: 192.0.2.10}}}
  - create: {file: ../fixtures/balancer.yaml}
    expect: {object: {spec: {public-address: 192.0.2.10}}}
---
description: Skips an address that a user supplied.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
  - file: ../fixtures/balancer.yaml
    merge: {spec: {public-address: 192.0.2.10}}
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    expect: {object: {spec: {public-address: 192.0.2.11}}}
---
description: Rejects a supplied address that is held, in any spelling.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
  - file: ../fixtures/balancer.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}, spec: {public-address: 192.0.2.10}}
    expect: {denied: another LoadBalancer holds this address, code: 403}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}, spec: {public-address: "::ffff:c000:20a"}}
    expect: {denied: another LoadBalancer holds this address, code: 403}
---
description: Rejects a supplied address that is no IP address.
given:
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {spec: {public-address: 192.0.2.300}}
    expect: {denied: 'spec.public-address: Invalid value: "192.0.2.300"', code: 403}
---
description: Respects a balancer from before the webhook.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
  - file: ../fixtures/balancer.yaml
    merge: {spec: {public-address: 192.0.2.10}}
    bypass: true
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    expect: {object: {spec: {public-address: 192.0.2.11}}}
---
description: Follows an address that an update moves.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
  - file: ../fixtures/balancer.yaml
steps:
  - patch: lb/shop
    merge: {spec: {public-address: 192.0.2.11}}
    expect: allowed
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}, spec: {public-address: 192.0.2.11}}
    expect: {denied: another LoadBalancer holds this address, code: 403}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    expect: {object: {spec: {public-address: 192.0.2.10}}}
---
description: Frees an address once its balancer is gone.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
  - file: ../fixtures/balancer.yaml
    merge: {metadata: {finalizers: [example.com/hold]}}
steps:
  - delete: lb/shop
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    dryRun: true
    expect: {object: {spec: {public-address: 192.0.2.11}}}
  - patch: lb/shop
    merge: {metadata: {finalizers: null}}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    expect: {object: {spec: {public-address: 192.0.2.10}}}
---
description: Takes no address for a name that exists.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
  - file: ../fixtures/balancer.yaml
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {denied: already exists, code: 409}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    expect: {object: {spec: {public-address: 192.0.2.11}}}
---
description: Rejects an update to an address that is held, or to no address.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
  - file: ../fixtures/balancer.yaml
  - file: ../fixtures/balancer.yaml
    merge: {metadata: {name: unclaimed}, spec: {public-address: 192.0.2.11}}
    bypass: true
steps:
  - patch: lb/shop
    merge: {spec: {public-address: 192.0.2.11}}
    expect: {denied: another LoadBalancer holds this address, code: 403}
  - patch: lb/unclaimed
    merge: {spec: {public-address: 192.0.2.10}}
    expect: {denied: another LoadBalancer holds this address, code: 403}
  - patch: lb/shop
    merge: {spec: {public-address: nowhere}}
    expect: {denied: must be an IP address, code: 403}
  - patch: lb/shop
    merge: {spec: {public-address: "::ffff:192.0.2.10"}}
    expect: allowed
  - patch: lb/shop
    merge: {spec: {display-name: renamed}}
    expect: {hooks: []}
