description: A Pod is let in.
cases:
  injects-on-update: {hook: injects-on-update}
  injects-unhardened: {hook: injects-unhardened}
  injects-in-any-order: {hook: injects-in-any-order}
  mounts-on-a-used-path: {hook: mounts-on-a-used-path}
  stops-at-its-volume: {hook: stops-at-its-volume}
  stops-at-its-variable: {hook: stops-at-its-variable}
  counts-on-the-token: {hook: counts-on-the-token}
  appends-a-password-again: {hook: appends-a-password-again}
  takes-an-eviction-for-a-pod: {hook: takes-an-eviction-for-a-pod}
namespace: {labels: {hook: "{case:hook}"}}
steps:
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: a}
      spec: {containers: [{name: a, image: a, workingDir: /not-needed}]}
---
description: A Pod is valid once it has its defaults.
namespace: {labels: {hook: fills-in-what-is-required}}
steps:
  - create:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, workingDir: /}]}}
---
description: A thing is let in.
cases:
  labels-with-a-cut-name: {hook: labels-with-a-cut-name}
  overwrites-zero: {hook: overwrites-zero}
  enforces-a-size: {hook: enforces-a-size}
  labels-only-once: {hook: labels-only-once}
  keeps-an-old-rule: {hook: keeps-an-old-rule}
  reads-another-object: {hook: reads-another-object}
  rounds-integers: {hook: rounds-integers}
  leaves-a-slash: {hook: leaves-a-slash}
  restores-its-finalizer: {hook: restores-its-finalizer}
  refuses-every-update: {hook: refuses-every-update}
  knows-too-few-kinds: {hook: knows-too-few-kinds}
  needs-its-reference: {hook: needs-its-reference}
namespace: {labels: {hook: "{case:hook}"}}
given: [{apiVersion: v1, kind: ConfigMap, metadata: {name: blue}, data: {shade: dark}}]
steps:
  - create: {apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {colour: blue}}
---
description: A thing may not be red.
cases:
  reads-an-optional-field: {hook: reads-an-optional-field}
  checks-creates-only: {hook: checks-creates-only}
  judges-the-old-object: {hook: judges-the-old-object}
namespace: {labels: {hook: "{case:hook}"}}
steps:
  - create:
      {apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {colour: blue, size: 1}}
  - create:
      {apiVersion: example.com/v1, kind: Thing, metadata: {name: b}, spec: {colour: red, size: 1}}
    expect: {denied: red is taken}
---
description: A thing may not turn red.
cases:
  has-a-rule-for-updates: {hook: has-a-rule-for-updates}
  checks-updates-only: {hook: checks-updates-only}
namespace: {labels: {hook: "{case:hook}"}}
steps:
  - create: {apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {colour: blue}}
  - patch: thing/a
    merge: {spec: {colour: red}}
    expect: {denied: cannot turn red}
---
description: A thing keeps its colour.
namespace: {labels: {hook: freezes-what-is-set}}
steps:
  - create: {apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: {colour: blue}}
  - patch: thing/a
    merge: {spec: {colour: red}}
    expect: {denied: immutable}
---
description: An image is banned.
namespace: {labels: {hook: checks-one-list}}
steps:
  - create:
      {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: b}
      spec: {containers: [{name: a, image: banned, workingDir: /not-needed}]}
    expect: {denied: banned}
---
description: A pair is stored.
steps:
  - create: {apiVersion: example.com/v2, kind: Pair, metadata: {name: a}, spec: {second: b}}
