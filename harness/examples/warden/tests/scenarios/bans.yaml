name: shipped
description: A Ban among the manifests is in effect from the first step on.
steps:
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {colour: red}}
    expect: {hooks: [keys.warden.example.com]}
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {password: x}}
    expect: {denied: password is banned, by: keys.warden.example.com}
---
name: added
description: A scenario may add a Ban of its own.
given:
  - {apiVersion: warden.example.com/v1, kind: Ban, metadata: {name: colour}}
steps:
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {colour: red}}
    expect: {denied: colour is banned}
---
name: lenient
description: With --warn-only, a banned key gets in.
profile: lenient
steps:
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {password: x}}
    expect: {warnings: [password is banned]}
---
name: outage
description: The hook fails open.
steps:
  - create: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {password: x}}
    fault: {hook: keys.warden.example.com, with: error}
