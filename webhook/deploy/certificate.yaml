# The authority is apart from the serving certificate, so that a renewal does not change the caBundle:
# the API server would distrust each replica until its volume caught up.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: self-signed
  namespace: admitkit-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: admitkit-webhook-authority
  namespace: admitkit-system
spec:
  isCA: true
  commonName: admitkit-webhook authority
  secretName: admitkit-webhook-authority
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: admitkit-webhook
  namespace: admitkit-system
spec:
  ca:
    secretName: admitkit-webhook-authority
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: admitkit-webhook
  namespace: admitkit-system
spec:
  secretName: admitkit-webhook-tls
  dnsNames: [admitkit-webhook.admitkit-system.svc]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: admitkit-webhook}
