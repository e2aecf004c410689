name: every-denial
description: The snapshot names both policies, whichever one the API server reports.
steps:
  - create: {file: deployment.yaml, set: {/spec/strategy/type: Recreate}}
    expect: {denied: stops every replica, by: no-downtime}
---
name: one-policy
description: Six replicas are too many, but only the policy under test applies.
policies: [pinned-images]
steps:
  - create: {file: deployment.yaml}
    expect: {audit: []}
  - patch: deploy/web
    json: [{op: replace, path: /spec/template/spec/containers/0/image, value: "example.com/web:latest"}]
    expect: {audit: [has the tag latest, "images: example.com/web:latest"]}
