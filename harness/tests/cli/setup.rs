//! A set-up that would leave something untested is refused.

use serde_json::json;

use crate::project::Project;

const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";

#[test]
fn manifests_that_would_do_nothing_are_mistakes() {
    let project = Project::bare();
    project
        .configure("manifests: deploy.yaml\ninclude: [Service]\nexclude: [ConfigMap/setings]")
        .scenario("a", &format!("steps: [{{create: {CONFIG_MAP}}}]"))
        .write(
            "deploy.yaml",
            "\
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
---
apiVersion: admissionregistration.k8s.com/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hooks}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: owner}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: owner}
spec: {policyName: onwer, validationActions: [Deny]}
",
        );
    insta::assert_snapshot!(project.run(&["test"]).exits(2).normalized());
}

#[test]
fn a_hook_that_a_cluster_would_refuse_is_a_mistake() {
    let project = Project::gadget();
    project.scenario("a", "steps: [{create: GADGET}]").edit(
        "deploy/hooks.yaml",
        "path: /validate",
        "path: /Validate_All",
    );
    let output = project.run(&["test", "--update"]);
    output
        .exits(2)
        .says("deploy/hooks.yaml:")
        .says("the API server refused")
        .says("Validate_All");
}

#[test]
fn a_deployed_run_needs_a_webhook_and_skips_what_it_cannot_see() {
    let project = Project::bare();
    let hook = json!({
        "name": "open.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "clientConfig": {"service": {"namespace": "default", "name": "hook"}},
    });
    let registration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "open"},
        "webhooks": [hook],
    });
    let step = format!("create: {CONFIG_MAP}, snapshot: false");
    let config = "backend: existing\ncluster: admitkit\nwebhooks: [{deployed: true}]\n";
    project
        .write("hook.json", &registration.to_string())
        .write("any.yaml", config)
        .write("named.yaml", &format!("{config}manifests: hook.json"))
        .scenario("a", &format!("steps: [{{{step}, expect: allowed}}]"))
        .scenario("b", &format!("steps: [{{{step}, expect: {{hooks: []}}}}]"));
    let script = r#"
        "$0" --config any.yaml test; echo "none: $?"
        "$0" --config named.yaml test; echo "unregistered: $?"
        kubectl create -f hook.json
        "$0" --config named.yaml test; echo "unserved: $?"
        kubectl create service externalname hook --external-name hook.invalid
        "$0" --config named.yaml test; echo "deployed: $?"
    "#;
    project
        .run(&["exec", "sh", "-c", script, crate::project::ADMITKIT])
        .says("the cluster has no working hook")
        .says("none: 3")
        .says("open.example.com is not registered")
        .says("unregistered: 3")
        .says("its Service has no ready endpoint")
        .says("unserved: 3")
        .says("only the tap shows which hooks ran")
        .says("deployed: 0");
}

#[test]
fn a_borrowed_namespace_that_stays_terminating_stops_the_run() {
    let project = Project::bare();
    project
        .write(
            "ns.yaml",
            "{apiVersion: v1, kind: Namespace, metadata: {name: stuck}}",
        )
        .write(
            "guest.yaml",
            "{backend: existing, cluster: admitkit, manifests: ns.yaml}",
        );
    // This cluster has no namespace controller.
    let script = r#"
        kubectl create namespace stuck
        kubectl delete namespace stuck --wait=false
        "$0" --config guest.yaml exec true; echo "guest: $?"
    "#;
    project
        .run(&["exec", "sh", "-c", script, crate::project::ADMITKIT])
        .says("the old Namespace/stuck has been terminating since")
        .says("it has the finalizer kubernetes")
        .says("guest: 3");
}

#[test]
fn a_deployed_run_needs_its_own_policy_to_be_bound() {
    let project = Project::bare();
    let rule = json!({
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "resources": ["secrets"],
        "operations": ["CREATE"],
    });
    for name in ["ours", "theirs"] {
        let policy = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingAdmissionPolicy",
            "metadata": {"name": name},
            "spec": {
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": "true"}],
            },
        });
        let binding = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": name},
            "spec": {"policyName": name, "validationActions": ["Deny"]},
        });
        project
            .write(&format!("{name}/policy.json"), &policy.to_string())
            .write(&format!("{name}/binding.json"), &binding.to_string());
    }
    project
        .write(
            "deployed.yaml",
            "{backend: existing, cluster: admitkit, webhooks: [{deployed: true}], manifests: ours}",
        )
        .scenario(
            "a",
            &format!("steps: [{{create: {CONFIG_MAP}, snapshot: false, expect: allowed}}]"),
        );
    let script = r#"
        kubectl create -f theirs -f ours/policy.json
        "$0" --config deployed.yaml test; echo "unbound: $?"
        kubectl create -f ours/binding.json
        "$0" --config deployed.yaml test; echo "deployed: $?"
    "#;
    project
        .run(&["exec", "sh", "-c", script, crate::project::ADMITKIT])
        .says("the policy ours is not there, or not bound")
        .says("unbound: 3")
        .says("deployed: 0");
}
