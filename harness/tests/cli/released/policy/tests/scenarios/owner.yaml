description: A missing owner is only a warning, and RBAC is not admission.
given:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: developers}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
    subjects:
      - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: developers}
steps:
  - create: &unowned {file: deployment.yaml, merge: {metadata: {labels: null}, spec: {replicas: 1}}}
    as: {user: guest, rbac: true}
    expect: {invalid: cannot create, code: 403}
  - create: *unowned
    as: {user: dana, groups: [developers], rbac: true}
    expect: {warnings: [please add an owner label]}
