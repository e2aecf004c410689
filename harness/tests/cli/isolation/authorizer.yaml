# Admits a ConfigMap only if its author has the right that its labels name.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: entitled}
spec:
  matchConstraints:
    objectSelector: {matchExpressions: [{key: verb, operator: Exists}]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
  variables:
    - {name: right, expression: object.metadata.labels}
  validations:
    - message: not entitled
      expression: >-
        authorizer.group('').resource(variables.right.resource)
        .namespace(variables.right.place).check(variables.right.verb).allowed()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: entitled}
spec: {policyName: entitled, validationActions: [Deny]}
