apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ranges.example.com}
spec:
  group: example.com
  names: {kind: Range, plural: ranges}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                low: {type: integer}
                high: {type: integer}
                unit: {type: string, maxLength: 8}
              x-kubernetes-validations:
                - {rule: self.low <= self.high, message: low is above high}
                - {rule: self.unit != 'feet', messageExpression: "self.unit + ' are not metric'"}
                - {rule: self.high < 100, message: high is too high}
