description: Rejects a balancer without a group label.
steps:
  - create:
      file: ../fixtures/balancer.yaml
      merge: {metadata: {labels: null}}
    expect: {denied: LB has no owning service group label, code: 403}
---
description: Rejects a missing group.
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {denied: 'LBServiceGroup.epic.acnodal.io "web" not found', code: 404}
---
description: Rejects a group without an account label.
given:
  - file: ../fixtures/account.yaml
  - file: ../fixtures/group.yaml
    merge: {metadata: {labels: {epic.acnodal.io/owning-account: null}}}
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {denied: LBSG has no owning account label, code: 403}
---
description: Rejects a missing account.
given:
  - file: ../fixtures/group.yaml
steps:
  - create: {file: ../fixtures/balancer.yaml}
    expect: {denied: 'Account.epic.acnodal.io "acme" not found', code: 404}
