# What --remove-finalizers needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: admitkit-webhook-finalizers}
rules:
  - {apiGroups: [epic.acnodal.io], resources: [loadbalancers], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: admitkit-webhook-finalizers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admitkit-webhook-finalizers}
subjects:
  - {kind: ServiceAccount, name: admitkit-webhook, namespace: admitkit-system}
