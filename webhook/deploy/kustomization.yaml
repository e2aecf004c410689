# registrations.yaml is left out on purpose. Apply it once a Pod is ready: until then, its hooks
# would refuse every request for the five kinds.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - flowschema.yaml
  - certificate.yaml
  - server.yaml
