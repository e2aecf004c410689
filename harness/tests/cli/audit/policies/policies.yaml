# It misses updates.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-a}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: [configmaps]
        operations: [CREATE]
  validations:
    - expression: >-
        !object.?data.?a.hasValue()
      message: a is reserved
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-a}
spec: {policyName: no-a, validationActions: [Deny]}
---
# It misses updates.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-b}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: [configmaps]
        operations: [CREATE]
  validations:
    - expression: >-
        !object.?data.?b.hasValue()
      message: b is reserved
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-b}
spec: {policyName: no-b, validationActions: [Deny]}
---
# It misses updates.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-c}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: [configmaps]
        operations: [CREATE]
  validations:
    - expression: >-
        !object.?data.?c.hasValue()
      message: c is reserved
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-c}
spec: {policyName: no-c, validationActions: [Deny]}
---
# It misses init containers, and holds on to an older Deployment that is being deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-banned-image}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: [deployments]
        operations: [CREATE, UPDATE]
  validations:
    - expression: >-
        object.spec.template.spec.containers.all(c, c.?image.orValue('') != 'banned')
      message: that image is banned
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-banned-image}
spec: {policyName: no-banned-image, validationActions: [Deny]}
---
# It also refuses the control plane's own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: owned-leases}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: [leases]
        operations: [CREATE]
  validations:
    - expression: >-
        has(object.metadata.labels)
      message: a lease needs labels
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: owned-leases}
spec: {policyName: owned-leases, validationActions: [Deny]}
---
# It adds its pull secret again each time.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: stamp}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: "/imagePullSecrets", value:
          object.?imagePullSecrets.orValue([]).map(s, {"name": s.name}) + [{"name": "pull"}]}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: stamp}
spec: {policyName: stamp}
