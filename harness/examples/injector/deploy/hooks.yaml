apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: mesh}
webhooks:
  - name: environment.mesh.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    # It runs first, and again for the container that the next hook adds.
    reinvocationPolicy: IfNeeded
    clientConfig:
      service: {namespace: mesh, name: environment, path: /environment}
    namespaceSelector: &opted-in
      matchLabels: {example.com/inject: enabled}
    rules: &pods
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  - name: proxy.mesh.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service: {namespace: mesh, name: injector, path: /inject}
    namespaceSelector: *opted-in
    rules: *pods
