# Nothing is refused yet: the audit log shows who would be, and what they run.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: pinned-images}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
  variables:
    - name: unpinned
      expression: object.spec.template.spec.containers.map(c, string(c.image)).filter(i, i.endsWith(':latest'))
  validations:
    - expression: variables.unpinned.size() == 0
      message: an image has the tag latest
  auditAnnotations:
    - key: images
      valueExpression: variables.unpinned.join(', ')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: pinned-images}
spec:
  policyName: pinned-images
  validationActions: [Audit]
