# It lasts five years, since each renewal has to be copied to the control plane's machines.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: admitkit-webhook-client
  namespace: admitkit-system
spec:
  secretName: admitkit-webhook-client
  commonName: kube-apiserver
  usages: [digital signature, client auth]
  duration: 43800h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: admitkit-webhook}
