apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: admitkit-webhook
  namespace: admitkit-system
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: admitkit-webhook}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      from:
        # This block is reserved for examples. Replace it with the API servers' source addresses.
        - ipBlock: {cidr: 192.0.2.0/24}
        # Where the control plane reaches Pods through Konnectivity, reviews come from its agents.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: konnectivity-agent}
    # A Pod's own node, and so the kubelet's probes, can always reach it.
    - ports: [{port: health}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
