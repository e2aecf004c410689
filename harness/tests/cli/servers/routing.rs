//! What a server or a step writes into a registration is routed through the tap.

use serde_json::json;

use super::{CREATE, HOOK, hook, registration, with_server};
use crate::project::Project;

/// For a ConfigMap named `do-FORM`, it writes a new path into its registration in that form.
/// It denies all others, with the path at which it was called.
const REWRITING: &str = include_str!("rewriting.py");

fn denied_at(path: &str) -> String {
    format!("  - {{create: {CREATE}, expect: {{denied: at {path}., by: {HOOK}}}}}\n")
}

#[test]
fn each_form_of_write_is_routed() {
    let mut shipped = hook();
    shipped["rules"] = json!([]);
    let project = with_server(REWRITING, &registration("hook", &shipped));
    let mut steps = format!(
        "serial: true\nsnapshot: false\nsteps:\n{}",
        denied_at("/started")
    );
    for form in [
        "json",
        "merge",
        "strategic",
        "apply",
        "apply-again",
        "protobuf",
        "recreate",
    ] {
        let order = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: do-{form}}}}}");
        let step = format!("  - {{create: {order}, expect: {{warnings: [done]}}}}\n");
        steps += &step;
        steps += &denied_at(&format!("/{form}"));
    }
    project.scenario("a", &steps).run(&["test"]).exits(0);
}

#[test]
fn a_steps_patch_is_routed_and_undone() {
    let script = "serve(lambda call, _: deny(f\"at {call.path.split('?')[0]}.\"))";
    let project = with_server(script, &registration("hook", &hook()));
    let patch = "[{op: replace, path: /webhooks/0/clientConfig/service/path, value: /second}]";
    let meant = json!({"service": {"name": "hook", "path": "/second"}});
    let stored = json!({"webhooks": [{"name": HOOK, "clientConfig": meant}]});
    let steps = format!(
        "snapshot: false\nsteps:
  - {{patch: validatingwebhookconfiguration/hook, json: {patch}, expect: allowed}}
  - {{get: validatingwebhookconfiguration/hook, expect: {{object: {stored}}}}}\n{}",
        denied_at("/second")
    );
    project
        .scenario("a", &steps)
        .scenario(
            "b",
            &format!("snapshot: false\nsteps:\n{}", denied_at("/first")),
        )
        .run(&["test"])
        .exits(0);
}

#[test]
fn a_servers_policy_is_in_effect_for_steps_but_not_for_the_harness() {
    let script = r#"
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"], "operations": ["*"]}
never = {"expression": "false", "message": "no more"}
policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [never]}
_, stored = api("POST", POLICIES, {"metadata": {"name": "full"}, "spec": policy})
assert api("PUT", POLICIES + "/full", stored)[1]["spec"] == stored["spec"]
binding = {"policyName": "full", "validationActions": ["Deny"]}
bindings = POLICIES.replace("policies", "policybindings")
api("POST", bindings, {"metadata": {"name": "full"}, "spec": binding})
serve(None)"#;
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: more}}";
    let steps = format!("steps: [{{create: {namespace}, expect: {{denied: no more}}}}]");
    with_server(script, &registration("hook", &hook()))
        .scenario("a", &steps)
        .run(&["test", "--update"])
        .exits(0);
}

#[test]
fn a_delete_that_is_only_a_dry_run_leaves_the_hook_known() {
    let script = r#"
assert api("DELETE", REGISTRATIONS + "/hook", {"dryRun": ["All"]})[0] == 200
serve(lambda *_: deny("at /first."))"#;
    with_server(script, &registration("hook", &hook()))
        .scenario("a", &format!("steps:\n{}", denied_at("/first")))
        .run(&["test", "--update"])
        .exits(0);
}

#[test]
fn the_proxy_serves_only_the_servers_own_token_and_rights() {
    let script = r#"
refusals = [api("GET", "/version", token="other"), api("DELETE", REGISTRATIONS + "/hook"),
    api("PATCH", REGISTRATIONS + "/hook", {"webhooks": []}, "application/merge-patch+json")]
serve(lambda *_: deny(str([code for code, _ in refusals]) + refusals[0][1]["message"]))"#;
    let project = with_server(script, &registration("hook", &hook()));
    let expect = "{denied: '[401, 403, 403]admitkit passes on only'}";
    project
        .configure("    serviceAccount: default/powerless")
        .scenario(
            "a",
            &format!("steps: [{{create: {CREATE}, expect: {expect}}}]"),
        )
        .run(&["test", "--update"])
        .exits(0);
}

#[test]
fn on_a_shared_cluster_a_server_changes_only_what_the_run_made() {
    let host = Project::bare();
    let theirs = json!({"metadata": {"name": "theirs"}});
    let script = format!(
        "api('POST', REGISTRATIONS, {})
if os.environ.get('GREEDY'):
    api('PATCH', REGISTRATIONS + '/theirs', {{'webhooks': []}}, 'application/merge-patch+json')
stored = api('GET', REGISTRATIONS + '/own')[1]
serve(lambda *_: deny(stored['webhooks'][0]['matchConditions'][0]['expression']))",
        registration("own", &hook())
    );
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "hook"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "hooks", "name": "hook"}],
    });
    let guest = with_server(&script, &binding);
    let expect = "{denied: in request.userInfo.groups}";
    guest
        .configure("    serviceAccount: hooks/hook\nbackend: existing\ncluster: admitkit")
        .scenario(
            "a",
            &format!("snapshot: false\nsteps: [{{create: {CREATE}, expect: {expect}}}]"),
        );
    let collection = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let commands = format!(
        r#"echo '{theirs}' | kubectl create --raw {collection} -f - >/dev/null
        "$0" test --config "$1"; echo "first $?"
        echo left: $(kubectl get validatingwebhookconfigurations --output name)"#
    );
    let config = guest.path("admitkit.yaml");
    let arguments = [
        "exec",
        "sh",
        "-c",
        &commands,
        crate::project::ADMITKIT,
        config.to_str().unwrap(),
    ];
    host.configure("controllers: true");
    host.run(&arguments)
        .says("first 0")
        .says("left: validatingwebhookconfiguration.admissionregistration.k8s.io/theirs\n");
    host.run_with("GREEDY", "yes", &arguments)
        .says("first 3")
        .says("may not change ValidatingWebhookConfiguration/theirs");
}
