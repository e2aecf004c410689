apiVersion: v1
kind: ServiceAccount
metadata: {namespace: warden-system, name: warden}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: warden}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [create, patch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create, patch]}
  - {apiGroups: [warden.example.com], resources: [bans], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [warden-tls], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: warden}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: warden}
subjects: [{kind: ServiceAccount, namespace: warden-system, name: warden}]
---
# The server fills this in.
apiVersion: v1
kind: Secret
metadata: {namespace: warden-system, name: warden-tls}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: warden-system, name: warden}
data: {contact: the platform team}
---
apiVersion: v1
kind: Service
metadata: {namespace: warden-system, name: warden}
spec:
  selector: {app: warden}
  ports: [{port: 443, targetPort: https}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: warden-system, name: warden}
spec:
  selector:
    matchLabels: {app: warden}
  template:
    metadata:
      labels: {app: warden}
    spec:
      serviceAccountName: warden
      containers:
        - name: warden
          image: example.com/warden:1
          args: [--port=$(PORT)]
          env:
            - {name: PORT, value: "8443"}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports: [{name: https, containerPort: 8443}]
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /ready}
          volumeMounts:
            - {name: tls, mountPath: /etc/warden/tls}
            - {name: settings, mountPath: /contact, subPath: contact}
      volumes:
        - {name: tls, secret: {secretName: warden-tls}}
        - {name: settings, configMap: {name: warden}}
