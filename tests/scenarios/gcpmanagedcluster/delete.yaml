description: A delete asks no hook.
given:
  - file: ../fixtures/gcp-cluster.yaml
steps:
  - delete: gcpmanagedcluster/prod
    expect: {hooks: []}
  - get: gcpmanagedcluster/prod
    expect: {code: 404}
