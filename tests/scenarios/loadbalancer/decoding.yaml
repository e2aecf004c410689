description: Rejects numbers that Go cannot decode, and takes no address.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge:
        spec:
          envoy-replica-count: 2147483648
          public-ports: [{port: 80, targetPort: http}, {port: 3000000000, nodePort: -3000000000, targetPort: 3000000000}]
          gue-tunnel-endpoints: {node: {epic-endpoints: {edge: {tunnel-id: -1, epic-port: {port: 3000000000}}}}}
          proxy-if-info: {pod: {epic-port: {port: 3000000000}}}
    expect: {denied: "spec.public-ports[1].targetPort: Invalid value: 3000000000", code: 422}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: second}}
    expect: {object: {spec: {public-address: 192.0.2.10}}}
---
description: Tolerates a stored port that Go cannot decode, but no new one.
given:
  - file: ../fixtures/balancer.yaml
    merge: {spec: {public-ports: [{port: 80, targetPort: 3000000000}]}}
    bypass: true
steps:
  - patch: lb/shop
    merge: {spec: {public-ports: [{port: 443}, {port: 80, targetPort: 3000000000}]}}
    expect: allowed
  - patch: lb/shop
    merge: {spec: {public-ports: [{port: 80, targetPort: 3000000001}]}}
    expect: {denied: "spec.public-ports[0].targetPort: Invalid value: 3000000001", code: 422}
