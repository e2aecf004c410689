manifests: [deploy]
webhooks:
  - build: [cargo, build, --quiet, --workspace, --example, gadget, --target-dir, ../../../target]
    command: [../../../target/debug/examples/gadget, "{port}", "{certDir}"]
    serviceAccount: gadgets/webhook
