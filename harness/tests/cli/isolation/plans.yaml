apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: plans.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Plan, plural: plans}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: &growing
              type: object
              properties:
                size: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf}]}
            status: *growing
---
{apiVersion: example.com/v1, kind: Plan, metadata: {name: a}, spec: {size: 1}, status: {size: 1}}
---
{apiVersion: example.com/v1, kind: Plan, metadata: {name: b}, spec: {size: 1}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, namespace: team}, data: {a: b}}
