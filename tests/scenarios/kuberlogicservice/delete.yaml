description: A delete asks no hook.
given:
  - file: ../fixtures/database.yaml
steps:
  - delete: kls/db
    expect: {hooks: []}
