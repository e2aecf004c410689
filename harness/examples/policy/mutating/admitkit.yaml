# Mutating policies need Kubernetes 1.34 or later in this API version, and no flags.
manifests: [policies]
