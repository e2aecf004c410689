manifests:
  - command: [kubectl, kustomize, config/default]
webhooks:
  # For a Go manager: `build: [go, build, -o, bin/manager, ./cmd]` and `command: [bin/manager]`.
  - build: [cargo, build, --quiet, --workspace, --example, kubebuilder, --target-dir, ../../../target]
    command: [../../../target/debug/examples/kubebuilder]
    port: 9443
    serviceAccount: backup-system/backup-controller-manager
    writes: false
