# The same scenarios and snapshots, for the webhook that `just kind-up` has deployed.
backend: kind
cluster: admitkit
webhooks:
  - deployed: true
scenarios: scenarios
snapshots: ../snapshots
mask:
  - {kind: LoadBalancer, path: /spec/tunnel-key}
