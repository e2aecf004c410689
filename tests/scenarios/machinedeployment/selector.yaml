description: Accepts expressions that match.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge:
        spec:
          selector:
            matchExpressions:
              - {key: pool, operator: In, values: [gpu, general]}
              - {key: zone, operator: NotIn, values: [a]}
              - {key: pool, operator: Exists}
              - {key: spot, operator: DoesNotExist}
---
description: Rejects a template with another value.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchLabels: {pool: gpu}}}}
    expect: {denied: must match spec.selector, code: 422}
---
description: Rejects a template without the label.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {template: {metadata: null}}}
    expect: {denied: must match spec.selector, code: 422}
---
description: Rejects a value outside In.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchExpressions: [{key: pool, operator: In, values: [spot, gpu]}]}}}
    expect: {denied: 'pool in (gpu,spot)', code: 422}
---
description: Rejects a value inside NotIn.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchExpressions: [{key: pool, operator: NotIn, values: [general]}]}}}
    expect: {denied: 'pool notin (general)', code: 422}
---
description: Rejects a missing label for Exists.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchExpressions: [{key: zone, operator: Exists}]}}}
    expect: {denied: must match spec.selector, code: 422}
---
description: Rejects a present label for DoesNotExist.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchExpressions: [{key: pool, operator: DoesNotExist}]}}}
    expect: {denied: '!pool', code: 422}
---
description: Rejects an unknown operator.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchExpressions: [{key: cores, operator: Gt, values: ["4"]}]}}}
    expect: {denied: '"Gt" is not a valid pod selector operator', code: 422}
---
description: Rejects In without values.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchExpressions: [{key: pool, operator: In}]}}}
    expect: {denied: "values set can't be empty", code: 422}
---
description: Rejects Exists with values.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchExpressions: [{key: pool, operator: Exists, values: [a]}]}}}
    expect: {denied: values set must be empty, code: 422}
---
description: Rejects a bad key before a bad expression.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchLabels: {-pool: a}, matchExpressions: [{key: a, operator: Gt}]}}}
    expect: {denied: 'invalid label key "-pool"', code: 422}
---
description: Rejects a bad value.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchLabels: {pool: two words}}}}
    expect: {denied: 'invalid label value: "two words": at key: "pool"', code: 422}
---
description: Rejects a cluster name that no label can hold.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {clusterName: two words}}
    expect: {denied: 'invalid label value: "two words": at key: "cluster.x-k8s.io/cluster-name"', code: 422}
