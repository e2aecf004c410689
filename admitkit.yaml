# yaml-language-server: $schema=docs/schemas/config.json
manifests:
  - webhook/crds.yaml
  - webhook/deploy
  - tests/pools.yaml
webhooks:
  - build: [cargo, build, --quiet, --bin, admitkit-webhook, --target-dir, target]
    command:
      - target/debug/admitkit-webhook
      - --host=127.0.0.1
      - --port={port}
      - --health-port={port:health}
      - --cert-dir={certDir}
    ready: "http://127.0.0.1:{port:health}/readyz"
    serviceAccount: admitkit-system/admitkit-webhook
    replicas: 2
audit:
  waive:
    - check: create-update
      reason: >-
        The originals check these rules on create only, and their controllers rely on that;
        docs/rules.md lists each.
mask:
  - {kind: LoadBalancer, path: /spec/tunnel-key}
