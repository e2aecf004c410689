namespace:
  labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/warn: baseline}
steps:
  - create: {apiVersion: example.com/v1, kind: Range, metadata: {name: a}, spec: {low: 2, high: 1, unit: feet}}
    expect: invalid
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: host}
      spec: &host {hostNetwork: true, containers: [{name: a, image: a}]}
    expect: invalid
  - create: {apiVersion: v1, kind: PodTemplate, metadata: {name: host}, template: {spec: *host}}
  - create:
      apiVersion: v1
      kind: Pod
      metadata: {name: older}
      spec: &half {containers: [{name: a, image: a, resources: {requests: {cpu: 500m}}}]}
  - create: {apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 5, cpu: 1}}}
  - create: {apiVersion: v1, kind: Pod, metadata: {name: fits}, spec: *half}
  - create: {apiVersion: v1, kind: Pod, metadata: {name: over}, spec: *half}
    expect: {invalid: "exceeded quota: q"}
