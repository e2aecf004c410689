description: Objects that differ only in the policy that sees them are let in.
cases:
  careful: {policy: careful}
  careless: {policy: careless}
steps:
  - create:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: a, labels: {policy: "{case:policy}"}}
      data: {a: b}
