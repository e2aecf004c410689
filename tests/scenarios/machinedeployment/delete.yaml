description: A delete asks no hook.
given:
  - file: ../fixtures/machines.yaml
steps:
  - delete: md/workers
    expect: {hooks: []}
