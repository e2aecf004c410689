apiVersion: v1
kind: Namespace
metadata: {name: epic}
---
apiVersion: epic.acnodal.io/v1
kind: ServicePrefix
metadata: {name: default, namespace: epic}
spec:
  public-pool: {pool: 10.200.0.10-10.200.0.250, subnet: 10.200.0.0/24, aggregation: default}
  alt-pool: {pool: "fd00:200::/64", subnet: "fd00:200::/64", aggregation: default}
