name: expressions
description: Each expression is well formed, and matches the template's labels.
cases:
  all match:
    expressions:
      - {key: pool, operator: In, values: [gpu, general]}
      - {key: zone, operator: NotIn, values: [a]}
      - {key: pool, operator: Exists}
      - {key: spot, operator: DoesNotExist}
    expect: allowed
  a value outside In:
    expressions: [{key: pool, operator: In, values: [spot, gpu]}]
    expect: {denied: 'pool in (gpu,spot)', code: 422}
  a value inside NotIn:
    expressions: [{key: pool, operator: NotIn, values: [general]}]
    expect: {denied: 'pool notin (general)', code: 422}
  a missing label for Exists:
    expressions: [{key: zone, operator: Exists}]
    expect: {denied: must match spec.selector, code: 422}
  a present label for DoesNotExist:
    expressions: [{key: pool, operator: DoesNotExist}]
    expect: {denied: '!pool', code: 422}
  an unknown operator:
    expressions: [{key: cores, operator: Gt, values: ["4"]}]
    expect: {denied: '"Gt" is not a valid pod selector operator', code: 422}
  In without values:
    expressions: [{key: pool, operator: In}]
    expect: {denied: "values set can't be empty", code: 422}
  Exists with values:
    expressions: [{key: pool, operator: Exists, values: [a]}]
    expect: {denied: values set must be empty, code: 422}
steps:
  - create:
      file: ../fixtures/machines.yaml
      set: {/spec/selector/matchExpressions: "{case:expressions}"}
    expect: "{case:expect}"
---
name: labels
description: Each label is well formed, and the template has it.
cases:
  a template with another value:
    spec: {selector: {matchLabels: {pool: gpu}}}
    message: must match spec.selector
  a template without the label:
    spec: {template: {metadata: null}}
    message: must match spec.selector
  a bad key before a bad expression:
    spec: {selector: {matchLabels: {-pool: a}, matchExpressions: [{key: a, operator: Gt}]}}
    message: invalid label key "-pool"
  a bad value:
    spec: {selector: {matchLabels: {pool: two words}}}
    message: 'invalid label value: "two words": at key: "pool"'
  a cluster name that no label can hold:
    spec: {clusterName: two words}
    message: 'invalid label value: "two words": at key: "cluster.x-k8s.io/cluster-name"'
steps:
  - create: {file: ../fixtures/machines.yaml, merge: {spec: "{case:spec}"}}
    expect: {denied: "{case:message}", code: 422}
