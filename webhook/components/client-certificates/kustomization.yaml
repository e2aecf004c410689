# Takes reviews only from a client that has the certificate in the Secret admitkit-webhook-client.
# Give that to the API server first: docs/operating.md says how.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificate.yaml
patches:
  - target: {kind: Deployment, name: admitkit-webhook}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --client-ca-file=/etc/admitkit-webhook/tls/ca.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --client-names=kube-apiserver
