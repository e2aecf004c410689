apiVersion: v1
kind: Service
metadata: {name: webhook-service, namespace: system}
spec:
  selector: {control-plane: controller-manager}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: mutating-webhook-configuration}
webhooks:
  - name: mbackup.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: system, name: webhook-service, path: /mutate-example-com-v1-backup}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], resources: [backups], operations: [CREATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: validating-webhook-configuration}
webhooks:
  - name: vbackup.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: system, name: webhook-service, path: /validate-example-com-v1-backup}
    rules:
      - {apiGroups: [example.com], apiVersions: [v1], resources: [backups], operations: [CREATE]}
