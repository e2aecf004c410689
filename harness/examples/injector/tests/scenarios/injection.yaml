name: opted-in
description: The proxy goes first, and gets the variable when the first hook is asked again.
steps:
  - name: pod
    create: {file: pod.yaml}
    expect:
      object:
        spec:
          containers:
            - {name: proxy, env: [{name: APP, value: web}]}
  - get: pod
---
name: opted-out
namespace:
  labels: {example.com/inject: disabled}
steps:
  - create: {file: pod.yaml}
    expect: {hooks: []}
---
name: outages
description: A Pod starts without its proxy, but not without its variable.
steps:
  - create: {file: pod.yaml}
    fault: {hook: proxy.mesh.example.com, with: timeout}
  - create: {file: pod.yaml}
    fault: {hook: proxy.mesh.example.com, with: garbage}
  - create: {file: pod.yaml}
    fault: {hook: environment.mesh.example.com, with: error}
    expect: {failed: HTTP 500}
  - create: {file: pod.yaml}
    fault: {hook: environment.mesh.example.com, with: drop}
    expect: failed
