# Starting points for the fuzzer. Its edits go on from these, so each needs only to be valid.
types:
  Container:
    - &plain {name: app, image: "app:1"}
    - {name: sidecar, image: "example.com:5000/team/proxy", args: [--port=80]}
    - {name: job, image: "app:latest", command: [sh, -c, "true"], securityContext: {}}
  Probe:
    - {httpGet: {path: /, port: 80}}
    - {exec: {command: ["true"]}, periodSeconds: 1}
    - {tcpSocket: {port: http}}
    - {grpc: {port: 9000}}
  LifecycleHandler: [{exec: {command: ["true"]}}, {httpGet: {port: 80}}]
  EnvVar:
    - {name: A, value: a}
    - {name: EMPTY}
    - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
    - {name: PASSWORD, valueFrom: {secretKeyRef: {name: a, key: a}}}
  EnvFromSource: [{configMapRef: {name: a}}, {secretRef: {name: a}, prefix: A_}]
  ContainerPort:
    - {containerPort: 8080}
    - {containerPort: 53, protocol: UDP, name: dns}
    - {containerPort: 65535, hostPort: 65535}
  ResourceRequirements:
    - {}
    - {requests: {cpu: 100m}}
    - {limits: {memory: 1Gi}}
    - {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "1", memory: 1Gi}}
    - {limits: {example.com/gpu: "1"}}
  Volume:
    - {name: scratch, emptyDir: {}}
    - {name: host, hostPath: {path: /var/run}}
    - {name: secret, secret: {secretName: a}}
    - {name: config, configMap: {name: a}}
    - {name: claim, persistentVolumeClaim: {claimName: a}}
    - {name: projected, projected: {sources: [{serviceAccountToken: {path: token}}]}}
  VolumeMount:
    - {name: data, mountPath: /tmp}
    - {name: data, mountPath: /etc/app, subPath: a, readOnly: true}
  SeccompProfile: &profiles
    - {type: RuntimeDefault}
    - {type: Unconfined}
    - {type: Localhost, localhostProfile: a.json}
  AppArmorProfile: *profiles
  Capabilities: [{}, {drop: [ALL]}, {add: [NET_ADMIN, SYS_TIME]}]
  Sysctl: [{name: kernel.shm_rmid_forced, value: "0"}]
  Toleration:
    - {operator: Exists}
    - {key: example.com/team, value: a, effect: NoSchedule}
    - {key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
  NodeSelectorRequirement: [{key: a, operator: In, values: [a]}, {key: b, operator: Exists}]
  NodeSelectorTerm: [{matchExpressions: [{key: a, operator: In, values: [a]}]}]
  PodAffinityTerm: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {a: a}}}]
  TopologySpreadConstraint: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]
  LabelSelectorRequirement: [{key: app, operator: In, values: [web]}, {key: a, operator: Exists}]
  HostAlias: [{ip: 10.0.0.1, hostnames: [example.com]}]
  PodOS: [{name: linux}]
  PodDNSConfig: [{nameservers: [10.0.0.1]}, {options: [{name: ndots, value: "1"}]}]
  ObjectMeta: [{}, {labels: {app: web}}, {annotations: {example.com/team: a}}]
  MicroTime: ["2038-01-19T03:14:08.000000Z"]
  PodSpec:
    - &pod {containers: [*plain]}
    - &full-pod
      initContainers: [{name: init, image: "app:1"}]
      containers:
        - name: app
          image: "example.com/app:1"
          ports: [{name: http, containerPort: 80}]
          resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 1Gi}}
          securityContext: {runAsNonRoot: true}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {}}]
  PodTemplateSpec:
    - &template {metadata: {labels: {app: web}}, spec: *pod}
    - &full-template {metadata: {labels: {app: web}}, spec: *full-pod}
  ServicePort: [{name: dns, port: 53, protocol: UDP}, {name: tls, port: 443, targetPort: https}]
  IngressBackend:
    - &backend {service: {name: web, port: {number: 80}}}
    - {resource: {apiGroup: example.com, kind: Bucket, name: a}}
  HTTPIngressPath: [&path {path: /, pathType: Prefix, backend: *backend}]
  NetworkPolicyPeer: [{podSelector: {}}, {namespaceSelector: {}}, {ipBlock: {cidr: 0.0.0.0/0}}]
  PolicyRule:
    - &rule {apiGroups: [""], resources: [pods], verbs: [get]}
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
  Subject:
    - &user {kind: User, name: a}
    - {kind: Group, name: "system:authenticated"}
    - {kind: ServiceAccount, name: default, namespace: default}

  Pod: [{spec: *pod}, {spec: *full-pod}]
  PodTemplate: [{template: *template}]
  Deployment: &workloads
    - {spec: {selector: {matchLabels: {app: web}}, template: *template}}
    - {spec: {selector: {matchLabels: {app: web}}, template: *full-template}}
  ReplicaSet: *workloads
  StatefulSet: *workloads
  DaemonSet: *workloads
  ReplicationController: [{spec: {template: *template}}]
  Job:
    - &job {spec: {template: {spec: {<<: *pod, restartPolicy: Never}}}}
    - &full-job {spec: {parallelism: 2, template: {spec: {<<: *full-pod, restartPolicy: Never}}}}
  CronJob:
    - {spec: {schedule: "@daily", jobTemplate: *job}}
    - {spec: {schedule: "*/5 * * * *", jobTemplate: *full-job}}
  Service:
    - {spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}
    - {spec: {type: LoadBalancer, ports: [{name: http, port: 80}]}}
    - {spec: {type: ExternalName, externalName: example.com}}
  Ingress:
    - {spec: {defaultBackend: *backend}}
    - {spec: {rules: [{host: example.com, http: {paths: [*path]}}], tls: [{secretName: a}]}}
  NetworkPolicy: [{spec: {podSelector: {}, ingress: [{}]}}]
  ConfigMap: [{}, {data: {a: a}}]
  Secret: [{}, {data: {a: YQ==}}]
  PersistentVolumeClaim:
    - {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  PersistentVolume:
    - {spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}}
  StorageClass: [{provisioner: example.com/disk}]
  Role: &roles [{rules: [*rule]}]
  ClusterRole: *roles
  RoleBinding: &bindings [{roleRef: {apiGroup: "", kind: ClusterRole, name: view}, subjects: [*user]}]
  ClusterRoleBinding: *bindings
  HorizontalPodAutoscaler:
    - {spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  PodDisruptionBudget: [{spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}}]
  ResourceQuota: [{spec: {hard: {pods: "1000"}}}]

fields:
  image: [app, "app:1", "app:latest", "example.com:5000/team/app:v1.2", "app@sha256:00"]
  path: &paths [/, /a, /var/run/a.sock]
  mountPath: *paths
  workingDir: *paths
  schedule: ["@hourly", "0 0 29 2 *"]
  timeZone: [Etc/UTC]
  host: &hosts [example.com, "*.example.com"]
  hosts: *hosts
  ip: &addresses [10.0.0.1, "fd00::1"]
  externalIPs: *addresses
  cidr: &ranges [10.0.0.0/8, "fd00::/8"]
  loadBalancerSourceRanges: *ranges
  serviceAccountName: &accounts [default]
  serviceAccount: *accounts
  priorityClassName: [system-cluster-critical]
  verbs: [get, create, "*"]
