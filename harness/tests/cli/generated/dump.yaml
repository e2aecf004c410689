apiVersion: v1
items:
- apiVersion: example.com/v1
  kind: Widget
  metadata: {name: fine, namespace: shop, uid: "1", resourceVersion: "7"}
  spec: {size: 1}
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: first, namespace: shop}, spec: {note: refuse}}
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: second, namespace: lab}, spec: {note: refuse}}
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: leaky}, spec: {note: refuse hunter2-hunter2}}
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: fatal, namespace: lab}, spec: {note: crash}}
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: dated, namespace: lab}, spec: {note: warn}}
- {apiVersion: example.com/v1, kind: Widget, metadata: {name: giant, namespace: lab}, spec: {size: 999999}}
- {apiVersion: example.com/v1, kind: Unknown, metadata: {name: stranger, namespace: lab}}
- just text
- apiVersion: v1
  kind: Secret
  metadata: {name: password, namespace: shop}
  data: {password: aHVudGVyMi1odW50ZXIy}
# The policy looks up this Pod's namespace, which comes after it.
- apiVersion: v1
  kind: Pod
  metadata: {name: web, namespace: shop, creationTimestamp: "2020-01-01T00:00:00Z"}
  spec:
    containers: [{name: web, image: web}]
    ephemeralContainers: [{name: debug, image: debug}]
    serviceAccountName: absent
    priorityClassName: absent
    priority: 7
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {name: test, namespace: lab, creationTimestamp: "2020-01-01T00:00:00Z"}
  spec: {containers: [{name: test, image: test}]}
- apiVersion: v1
  kind: Namespace
  metadata: {name: shop, labels: {team: shop}}
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop}
  spec: {clusterIP: 172.20.0.9, clusterIPs: [172.20.0.9], ports: [{port: 80}]}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: once, namespace: shop}
  spec:
    selector: {matchLabels: {batch.kubernetes.io/controller-uid: "2"}}
    template:
      metadata: {labels: {batch.kubernetes.io/controller-uid: "2"}}
      spec: {restartPolicy: Never, containers: [{name: once, image: once}]}
# If this were stored, every later request would fail.
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: production}
  webhooks:
  - name: production.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: absent, name: absent}}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]
kind: List
