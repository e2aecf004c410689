description: A Pod does not run as root, unless it says so.
steps:
  - create: {apiVersion: v1, kind: Pod, metadata: {name: plain}, spec: {containers: [{name: a, image: a}]}}
    expect: {object: {spec: {securityContext: {runAsNonRoot: true}}}}
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: root}
      spec: {securityContext: {runAsNonRoot: false}, containers: [{name: a, image: a}]}
