- name: authorizer
  cases:
    the request's own: {verb: create, resource: configmaps, place: "{namespace}", expect: allowed}
    another verb: {verb: delete, resource: configmaps, place: "{namespace}", expect: denied}
    another resource: {verb: create, resource: secrets, place: "{namespace}", expect: denied}
    another namespace: {verb: create, resource: configmaps, place: default, expect: denied}
  steps:
    # An earlier step's right does not last.
    - create: {apiVersion: v1, kind: Secret, metadata: {name: a}}
      as: intern
      expect: allowed
    - create:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: a
          labels: {verb: "{case:verb}", resource: "{case:resource}", place: "{case:place}"}
      as: intern
      expect: "{case:expect}"
- name: every verb gets through
  steps:
    - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
      <<: &intern {as: intern, expect: allowed}
    - {get: cm/a, <<: *intern}
    - {update: cm/a, merge: {data: {a: b}}, <<: *intern}
    - {patch: cm/a, merge: {data: {a: c}}, <<: *intern}
    - {deleteCollection: cm, <<: *intern}
    - {create: {apiVersion: v1, kind: Namespace, metadata: {name: team}}, <<: *intern}
    - {patch: ns/team, subresource: status, merge: {}, <<: *intern}
    - {delete: ns/team, <<: *intern}
    - {get: cm/a, namespace: absent, as: intern, expect: {code: 404}}
    - create:
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata: {name: a}
        rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
      <<: *intern
    - create:
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata: {name: a}
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
      <<: *intern
    - {patch: rolebinding/a, merge: {subjects: [{kind: User, name: ada}]}, <<: *intern}
    - {deleteCollection: rolebindings, as: intern, expect: {cel: object.items.size() == 1}}
