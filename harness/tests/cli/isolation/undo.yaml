# Each of these runs alone, in this order, and first checks that the one before left no trace.
- name: grows a field that may not shrink
  steps:
    - &plan {get: plan/a, expect: {object: {spec: {size: 1}, status: {size: 1}}}}
    - {patch: plan/a, merge: {spec: {size: 2}}, expect: allowed}
- name: grows the status
  steps:
    - *plan
    - {patch: plan/a, subresource: status, merge: {status: {size: 2}}, expect: allowed}
- name: changes the CRD and an object, and deletes both
  steps:
    - *plan
    - {patch: crd/plans.example.com, merge: {metadata: {labels: {a: b}}}, expect: allowed}
    - {patch: plan/a, merge: {spec: {size: 2}}, expect: allowed}
    - {delete: crd/plans.example.com, expect: allowed}
- name: freezes an object
  steps:
    - *plan
    - {get: plan/b, expect: allowed}
    - {patch: cm/kept, namespace: team, merge: {immutable: true, data: {a: c}}, expect: allowed}
- name: deletes a namespace
  steps:
    - &kept {get: cm/kept, namespace: team, expect: {object: {immutable: null, data: {a: b}}}}
    - {delete: ns/team, expect: allowed}
- name: finds it all again
  serial: true
  steps: [*plan, *kept]
