description: Any other label is fine.
steps:
  - create: {apiVersion: example.com/v1, kind: Widget, metadata: {name: a, labels: {team: blue}}}
