apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: selfsigned-issuer, namespace: system}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: serving-cert, namespace: system}
spec:
  dnsNames: [backup-webhook-service.backup-system.svc]
  issuerRef: {kind: Issuer, name: backup-selfsigned-issuer}
  secretName: webhook-server-cert
