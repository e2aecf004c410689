manifests: [policies.yaml]
