# The production base for a developer cluster, which has neither cert-manager nor EPIC's controller.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../deploy
  - finalizers.yaml
  - pools.yaml
patches:
  - target: {group: cert-manager.io}
    patch: |
      $patch: delete
      apiVersion: cert-manager.io/v1
      kind: Any
      metadata: {name: any}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --remove-finalizers}
      - {op: add, path: /spec/template/spec/containers/0/imagePullPolicy, value: Never}
