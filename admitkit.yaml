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
      hook: vgcpmanagedcluster.kb.io
      reason: The original asks for a subnet in the cluster's region on create only.
    - check: create-update
      hook: vsubnet.kb.io
      reason: The original checks the consumer's apiVersion on create only.
    - check: create-update
      hook: vkuberlogicservice.kuberlogic.com
      reason: The original holds resources to their minimums on create only.
mask:
  - {kind: LoadBalancer, path: /spec/tunnel-key}
