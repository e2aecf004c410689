apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
  - name: default.gadget.example.com
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    clientConfig:
      service: {namespace: gadgets, name: webhook, path: /mutate}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], resources: [gadgets], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
  - name: check.gadget.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: gadgets, name: webhook, path: /validate}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], resources: [gadgets, gadgets/scale], operations: [CREATE, UPDATE, DELETE]}
  - name: pods.gadget.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: gadgets, name: webhook, path: /pods}
    # Without this line, the audit's self-lockout check has a finding.
    namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [gadgets]}]}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
