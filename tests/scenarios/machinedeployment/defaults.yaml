description: Fills in everything.
steps:
  - create:
      apiVersion: cluster.x-k8s.io/v1alpha3
      kind: MachineDeployment
      metadata: {name: workers}
      spec: {clusterName: prod, selector: {}, template: {}}
---
description: Keeps the user's values.
steps:
  - create: {file: ../fixtures/machines.yaml}
    expect: {object: {spec: {replicas: 3, minReadySeconds: 10}}}
---
description: Keeps explicit zeros.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge:
        spec:
          replicas: 0
          revisionHistoryLimit: 0
          progressDeadlineSeconds: 0
          strategy: {rollingUpdate: {maxSurge: 0}}
    expect: {object: {spec: {replicas: 0, revisionHistoryLimit: 0, progressDeadlineSeconds: 0}}}
---
description: Completes a rolling update.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {strategy: {type: null, rollingUpdate: {maxSurge: 25%, maxUnavailable: null}}}}
    expect: {object: {spec: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}}}}}
---
description: Leaves another strategy alone.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {strategy: {type: OnDelete, rollingUpdate: null}}}
    expect: {object: {spec: {strategy: {rollingUpdate: null}}}}
---
description: Selects by name when the selector is empty.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchLabels: null}}}
    expect: {object: {spec: {selector: {matchLabels: {cluster.x-k8s.io/deployment-name: workers}}}}}
---
description: Does not select by name beside an expression.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {selector: {matchLabels: null, matchExpressions: [{key: pool, operator: Exists}]}}}
    expect: {object: {spec: {selector: {matchLabels: {cluster.x-k8s.io/deployment-name: null}}}}}
---
description: Generates the name that an empty selector needs.
steps:
  - name: generated
    create:
      file: ../fixtures/machines.yaml
      merge: {metadata: {name: null, generateName: workers-}, spec: {selector: {matchLabels: null}}}
  - get: generated
---
description: Leaves the name to the API server otherwise.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {metadata: {name: null, generateName: workers-}}
---
description: Corrects another cluster's labels.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {clusterName: staging}}
    expect: {object: {metadata: {labels: {cluster.x-k8s.io/cluster-name: staging}}}}
---
description: Puts back a removed replica count.
given:
  - file: ../fixtures/machines.yaml
steps:
  - patch: md/workers
    merge: {spec: {replicas: null}}
    expect: {object: {spec: {replicas: 1}}}
---
description: Covers the older version too.
steps:
  - create:
      file: ../fixtures/machines.yaml
      merge: {spec: {replicas: null}}
    apiVersion: cluster.x-k8s.io/v1alpha2
    expect: {object: {spec: {replicas: 1}}}
