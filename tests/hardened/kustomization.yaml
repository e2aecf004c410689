# The base with both components, as docs/operating.md describes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../webhook/deploy
components:
  - ../../webhook/components/client-certificates
  - ../../webhook/components/network-policy
