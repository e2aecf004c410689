description: Accepts more replicas.
given:
  - file: ../fixtures/machines.yaml
steps:
  - patch: md/workers
    merge: {spec: {replicas: 5}}
  - patch: md/workers
    merge: {spec: {replicas: 6}}
    subresource: scale
    expect: {hooks: []}
---
description: Accepts a selector and a template that change together.
given:
  - file: ../fixtures/machines.yaml
steps:
  - apply:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchLabels: {pool: gpu}}, template: {metadata: {labels: {pool: gpu}}}}}
---
description: Rejects a selector that leaves its template.
given:
  - file: ../fixtures/machines.yaml
steps:
  - patch: md/workers
    merge: {spec: {selector: {matchLabels: {pool: gpu}}}}
    expect: {denied: must match spec.selector, code: 422}
---
description: Rejects another cluster.
given:
  - file: ../fixtures/machines.yaml
steps:
  - patch: md/workers
    merge: {spec: {clusterName: staging}}
    expect: {denied: 'spec.clusterName: Invalid value: "staging": field is immutable', code: 422}
---
description: Tolerates a stored selector that does not parse.
given:
  - file: ../fixtures/machines.yaml
    merge: {spec: {selector: {matchLabels: null, matchExpressions: [{key: cores, operator: Gt}]}}}
    bypass: true
steps:
  - patch: md/workers
    merge: {spec: {replicas: 5}}
---
description: Lets an invalid deployment lose its finalizer.
given:
  - file: ../fixtures/machines.yaml
    merge: {metadata: {finalizers: [example.com/drain]}, spec: {selector: {matchLabels: {pool: gpu}}}}
    bypass: true
steps:
  - patch: md/workers
    merge: {metadata: {finalizers: null}}
    expect: {denied: must match spec.selector, code: 422}
  - delete: md/workers
  - patch: md/workers
    merge: {spec: {replicas: 5}}
    expect: {denied: must match spec.selector, code: 422}
  - patch: md/workers
    merge: {metadata: {finalizers: null}}
