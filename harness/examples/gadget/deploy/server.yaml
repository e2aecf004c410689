apiVersion: apps/v1
kind: Deployment
metadata: {name: webhook, namespace: gadgets}
spec:
  selector:
    matchLabels: {app: webhook}
  template:
    metadata:
      labels: {app: webhook}
    spec:
      serviceAccountName: webhook
      containers:
        - {name: webhook, image: "example.com/gadget:1"}
---
apiVersion: v1
kind: Service
metadata: {name: webhook, namespace: gadgets}
spec:
  selector: {app: webhook}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gadget-webhook}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gadget-webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gadget-webhook}
subjects:
  - {kind: ServiceAccount, name: webhook, namespace: gadgets}
