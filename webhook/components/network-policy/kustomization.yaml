# Keeps other Pods off the review port. Set the control plane's addresses in policy.yaml first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policy.yaml
