{apiVersion: v1, kind: ConfigMap, metadata: {namespace: hooks, name: settings}, data: {mode: strict}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: hooks, name: login}, stringData: {word: open-sesame}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: hooks, name: hook}
spec:
  selector:
    matchLabels: {app: hook}
  template:
    metadata:
      labels: {app: hook}
    spec:
      containers:
        - name: hook
          image: example.com/hook:1
          command: [python, -m, hook, --early=1]
          args: [--settings=/etc/hook/settings/mode, $(POD)/$(MODE)]
          resources:
            limits: {cpu: 1500m}
          envFrom:
            - {prefix: ALL_, configMapRef: {name: settings}}
          env:
            - {name: MODE, valueFrom: {configMapKeyRef: {name: settings, key: mode}}}
            - {name: WORD, valueFrom: {secretKeyRef: {name: login, key: word}}}
            - {name: KEY, valueFrom: {secretKeyRef: {name: from-cert-manager, key: tls.key}}}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: OPTIONAL, valueFrom: {secretKeyRef: {name: none, key: a, optional: true}}}
          volumeMounts:
            - {name: issued, mountPath: /etc/hook}
            - {name: settings, mountPath: /etc/hook/settings}
            - {name: who, mountPath: /etc/hook/who}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - {name: issued, secret: {secretName: from-cert-manager}}
        - {name: settings, configMap: {name: settings}}
        - {name: scratch, emptyDir: {}}
        - name: who
          projected:
            sources:
              - downwardAPI:
                  items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]
