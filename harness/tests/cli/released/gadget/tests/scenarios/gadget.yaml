description: A gadget is labelled and tagged, and limited to ten replicas.
steps:
  - create:
      apiVersion: example.com/v1
      kind: Gadget
      metadata: {name: a, labels: {team: blue}}
      spec: {replicas: 3, size: 4}
  - create:
      apiVersion: example.com/v1
      kind: Gadget
      metadata: {name: b, labels: {team: blue}}
      spec: {replicas: 11}
    expect: {denied: at most 10 replicas}
