description: Three keys are reserved.
steps:
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: free}, data: {d: "1"}}
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: "1"}}
    expect: {denied: a is reserved}
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {b: "1"}}
    expect: {denied: b is reserved}
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {c: "1"}}
    expect: {denied: c is reserved}
---
description: An image is banned.
steps:
  - create:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: a}
      spec:
        selector: {matchLabels: {app: a}}
        template:
          metadata: {labels: {app: a}}
          spec: {containers: [{name: a, image: a}]}
  - create:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: b}
      spec:
        selector: {matchLabels: {app: a}}
        template:
          metadata: {labels: {app: a}}
          spec: {containers: [{name: a, image: banned}]}
    expect: {denied: banned}
---
description: An account gets a pull secret.
steps:
  - create: {apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}
