//! The requests that controllers, the scheduler and `kubectl exec` send about Pods.

use crate::project::Project;

/// Refuses shells, one node and one image, and tells what else it sees.
const POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: guard}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/exec], operations: [CONNECT]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/binding], operations: [CREATE]}
  validations:
    - expression: "!has(object.command) || object.command != ['sh', '-i']"
      message: no shells
    - expression: "!has(object.target) || object.target.name != 'control-plane'"
      message: not on that node
    - expression: "!has(object.spec) || object.spec.containers[0].image != 'bad'"
      messageExpression: >-
        request.userInfo.username + ' for a ' + object.metadata.ownerReferences[0].kind
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: guard}
spec: {policyName: guard, validationActions: [Deny]}
"#;

const REQUESTS: &str = r"
given: [{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: c, image: c}]}}]
steps:
  - {connect: pod/a, subresource: exec, options: {command: [sh, -i], stdin: true}, expect: denied}
  - {connect: pod/a, subresource: exec, options: {command: [ls]}, as: someone}
  - {connect: pod/a, subresource: portforward, options: {ports: [80, 443]}}
  - {connect: pod/typo, subresource: attach, expect: {code: 404}}
  - create: {apiVersion: v1, kind: Binding, metadata: {name: a}, target: {name: control-plane}}
    expect: {denied: not on that node}
  - create: {apiVersion: v1, kind: Binding, metadata: {name: a}, target: {name: node-1}}
    subresource: binding
  - {connect: pod/a, subresource: attach, options: {stdout: true}}
";

const WORKLOADS: &str = r#"
cases:
  Deployment: &usual
    {version: apps/v1, kind: Deployment, at: /spec, select: {matchLabels: {app: a}}, restart: null}
  StatefulSet: {<<: *usual, kind: StatefulSet}
  DaemonSet: {<<: *usual, kind: DaemonSet}
  CronJob:
    {version: batch/v1, kind: CronJob, at: /spec/jobTemplate/spec, select: null, restart: Never}
steps:
  - create: &workload
      file: workload.yaml
      set: &set
        "{case:at}/selector": "{case:select}"
        "{case:at}/template/metadata/labels/app": a
        "{case:at}/template/spec/restartPolicy": "{case:restart}"
        "{case:at}/template/spec/containers": [{name: c, image: good}]
    fieldValidation: Ignore
    pods: true
    expect: {object: {kind: Pod, metadata: {labels: {app: a}}}}
  - update:
      <<: *workload
      set: {<<: *set, "{case:at}/template/spec/containers": [{name: c, image: bad}]}
    fieldValidation: Ignore
    pods: true
    expect: denied
"#;

const WORKLOAD: &str = r#"
apiVersion: "{case:version}"
kind: "{case:kind}"
metadata: {name: web}
spec: {schedule: "@daily", serviceName: web}
"#;

#[test]
fn each_reaches_admission_and_counts_for_coverage() {
    let project = Project::bare();
    project
        .configure("manifests: policy.yaml")
        .write("policy.yaml", POLICY)
        .scenario("requests", REQUESTS)
        .scenario("workloads", WORKLOADS)
        .scenario("workload", WORKLOAD);
    project
        .run(&["test", "--update"])
        .exits(0)
        .lacks("Not reached");
    insta::assert_snapshot!(project.snapshot("requests") + "\n" + &project.snapshot("workloads"));
}
