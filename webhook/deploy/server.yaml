apiVersion: apps/v1
kind: Deployment
metadata:
  name: admitkit-webhook
  namespace: admitkit-system
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: admitkit-webhook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: admitkit-webhook}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      serviceAccountName: admitkit-webhook
      enableServiceLinks: false
      # 5 s of draining, then up to 30 s for the last reviews.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: admitkit-webhook}
      containers:
        - name: webhook
          image: admitkit-webhook:0.1.0
          # Overlays append to this list.
          args: [--log-level=info]
          ports:
            - {name: https, containerPort: 9443}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            # The server bounds itself to half of this.
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/admitkit-webhook/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: admitkit-webhook-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: admitkit-webhook
  namespace: admitkit-system
spec:
  selector: {app.kubernetes.io/name: admitkit-webhook}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: admitkit-webhook
  namespace: admitkit-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: admitkit-webhook}
