description: Fills in everything.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge:
        metadata: {finalizers: null}
        spec: {envoy-replica-count: null, envoy-template: null, tunnel-key: null}
    expect: {object: {spec: {envoy-replica-count: 2, envoy-template: {nodeID: edge}}}}
---
description: Keeps the user's values.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {spec: {public-address: 198.51.100.7}}
    expect: {object: {spec: {tunnel-key: c2FtcGxlIHR1bm5lbCBrZXk=, endpoints: null}}}
---
description: Adds its finalizer after others.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {finalizers: [example.com/audit]}}
    expect: {object: {metadata: {finalizers: [example.com/audit, epic.acnodal.io/controller]}}}
---
description: Replaces a replica count of zero.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {spec: {envoy-replica-count: 0}}
    expect: {object: {spec: {envoy-replica-count: 2}}}
---
description: Takes the defaults of the group's schema.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
    merge: {spec: {envoy-replica-count: null, endpoint-template: null}}
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {spec: {envoy-replica-count: null}}
    expect: {object: {spec: {envoy-replica-count: 1}}}
---
description: Adds its endpoint after others.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {spec: {endpoints: [{dnsName: old.example.com, recordType: CNAME}]}}
---
description: Expands every field of the DNS template, unescaped.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
    merge:
      spec:
        endpoint-template:
          dnsName: "{{.IPAddress}}.{{.PureLBServiceName}}.{{.LBName}}.{{.LBSGName}}"
          targets: [203.0.113.1]
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {spec: {display-name: a&b}}
    expect: {object: {spec: {endpoints: [{dnsName: 192-0-2-10.a&b.shop.web, targets: [203.0.113.1, 192.0.2.10]}]}}}
---
description: Generates the name that the DNS name needs.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: null, generateName: shop-}}
---
description: Rejects a DNS template that does not expand, and takes no address.
given:
  - file: ../fixtures/prefix.yaml
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
    merge: {spec: {endpoint-template: {dnsName: "{{.Colour}}"}}}
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {denied: [LBSG web, Colour]}
  - patch: lbsg/web
    merge: {spec: {endpoint-template: {dnsName: null}}}
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {name: next}}
    expect: {object: {spec: {public-address: 192.0.2.10}}}
