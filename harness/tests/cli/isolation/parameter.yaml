# Its parameter is missing, so it refuses every delete, whoever asks.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: retention}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules:
      - apiGroups: ["", storage.k8s.io]
        apiVersions: [v1]
        resources: [namespaces, services, storageclasses]
        operations: [DELETE]
  validations: [{expression: "params.data.keep == 'no'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: retention}
spec:
  policyName: retention
  validationActions: [Deny]
  paramRef: {name: retention, namespace: default, parameterNotFoundAction: Deny}
