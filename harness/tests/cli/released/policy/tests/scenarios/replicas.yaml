name: limit
steps:
  - create: {file: deployment.yaml}
    as: {user: dana, groups: [developers]}
    expect: {denied: more than 5 replicas, by: replica-limit, code: 403}
  - create: {file: deployment.yaml}
    as: {user: sam, groups: [sre]}
    expect: {warnings: []}
  - patch: deploy/web
    merge: {spec: {replicas: 7}}
    expect: denied
---
name: raised-limit
description: A changed parameter is in effect for the next step, and is put back afterwards.
steps:
  - patch: configmap/limits
    namespace: platform
    merge: {data: {replicas: "6"}}
  - create: {file: deployment.yaml}
---
name: broken-limit
description: An expression that cannot be evaluated is no denial.
steps:
  - patch: configmap/limits
    namespace: platform
    merge: {data: {replicas: many}}
  - create: {file: deployment.yaml}
    expect: {failed: type conversion error, by: replica-limit}
---
name: older-than-the-limit
given:
  - {file: deployment.yaml, bypass: true}
steps:
  - patch: deploy/web
    merge: {spec: {replicas: 5}}
