description: Gives out a range from its lowest address until it is full.
given:
  - file: ../fixtures/prefix.yaml
    merge: {spec: {public-pool: {pool: 192.0.2.10 - 192.0.2.11}}}
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {object: {spec: {public-address: 192.0.2.10}}}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    expect: {object: {spec: {public-address: 192.0.2.11}}}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: third}}
    expect: {denied: 'IP address allocation failed: pool full', code: 403}
---
description: Runs a CIDR from its written address to its last.
given:
  - file: ../fixtures/prefix.yaml
    merge: {spec: {public-pool: {pool: 192.0.2.254/24}}}
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {object: {spec: {public-address: 192.0.2.254}}}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    expect: {object: {spec: {public-address: 192.0.2.255}}}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: third}}
    expect: {denied: 'IP address allocation failed: pool full', code: 403}
---
description: Gives an IPv6 address an AAAA record.
given:
  - file: ../fixtures/prefix.yaml
    merge: {spec: {public-pool: {pool: "2001:db8::/32"}}}
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {object: {spec: {public-address: "2001:db8::", endpoints: [{recordType: AAAA}]}}}
---
description: Finds the alternative pool.
given:
  - file: ../fixtures/prefix.yaml
    merge: {spec: {alt-pool: {pool: 198.51.100.0/30, subnet: 198.51.100.0/24, aggregation: default}}}
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
    merge: {metadata: {labels: {epic.acnodal.io/owning-serviceprefix: edge-alt}}}
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {object: {spec: {public-address: 198.51.100.0}}}
---
description: Prefers a prefix that is really named so.
given:
  - file: ../fixtures/prefix.yaml
    merge: {spec: {alt-pool: {pool: 198.51.100.0/30, subnet: 198.51.100.0/24, aggregation: default}}}
  - file: ../fixtures/prefix.yaml
    merge: {metadata: {name: edge-alt}}
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
    merge: {metadata: {labels: {epic.acnodal.io/owning-serviceprefix: edge-alt}}}
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {object: {spec: {public-address: 192.0.2.10}}}
---
description: Rejects an unknown pool.
given:
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
    merge: {metadata: {labels: {epic.acnodal.io/owning-serviceprefix: nowhere}}}
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {denied: '{namespace}/shop IP address allocation failed: unknown pool', code: 403}
---
description: Ignores a tenant's own pool.
given:
  - file: ../fixtures/prefix.yaml
    merge: {metadata: {name: mine, namespace: null}}
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
    merge: {metadata: {labels: {epic.acnodal.io/owning-serviceprefix: mine}}}
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {denied: unknown pool, code: 403}
---
description: Rejects a reversed range.
given:
  - file: ../fixtures/prefix.yaml
    merge: {spec: {public-pool: {pool: 192.0.2.12-192.0.2.10}}}
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {denied: bad pool, code: 403}
---
description: Rejects a range of two families.
given:
  - file: ../fixtures/prefix.yaml
    merge: {spec: {public-pool: {pool: "192.0.2.1-2001:db8::1"}}}
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {denied: bad pool, code: 403}
---
description: Shares no address between overlapping pools.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/prefix.yaml
    merge: {metadata: {name: twin}}
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {object: {spec: {public-address: 192.0.2.10}}}
  - patch: lbsg/web
    merge: {metadata: {labels: {epic.acnodal.io/owning-serviceprefix: twin}}}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    expect: {object: {spec: {public-address: 192.0.2.11}}}
