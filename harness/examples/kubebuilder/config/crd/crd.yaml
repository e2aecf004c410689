apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backups.example.com
  annotations:
    cert-manager.io/inject-ca-from: backup-system/backup-serving-cert
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Backup, plural: backups}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: backup-system, name: backup-webhook-service, path: /convert}
  versions:
    - name: v1alpha1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                bucket: {type: string}
                keep: {type: integer}
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                store: {type: string}
                keep: {type: integer}
