//! A hook that escapes the tap fails the run, although it fails open.

use serde_json::json;

use super::{CREATE, hook, registration, with_server};

const DENY_ALL: &str = "serve(lambda *_: deny('no'))";
/// A server that is ready gets one probe. This one ends at its third, so that no test waits long.
const LEAVE_IF_AWAITED: &str = r#"
hellos = []
def greet(_):
    hellos.append(1)
    if len(hellos) == 3:
        print("still awaited")
        os._exit(1)
serve(None, greet)"#;

#[test]
fn a_registration_that_is_changed_past_the_proxy_fails_the_run() {
    for (field, value, cause) in [
        ("caBundle", "b3du", "its caBundle has been overwritten"),
        ("service/path", "/own", "its clientConfig has been replaced"),
    ] {
        let path = format!("/webhooks/0/clientConfig/{field}");
        let patch = json!([{"op": "replace", "path": path, "value": value}]).to_string();
        let command = [
            "kubectl",
            "patch",
            "validatingwebhookconfiguration/hook",
            "--type=json",
        ];
        let command = [&command[..], &["--patch", &patch]].concat();
        let step = json!({"run": command});
        with_server(DENY_ALL, &registration("hook", &hook()))
            .scenario("a", &format!("steps: [{step}, {{create: {CREATE}}}]"))
            .run(&["test", "--update"])
            .exits(3)
            .says("hook.example.com in ValidatingWebhookConfiguration/hook no longer leads")
            .says(cause);
    }
}

#[test]
fn a_server_that_no_rule_leads_to_fails_the_run() {
    let mut idle = hook();
    idle["rules"] = json!([]);
    let other = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}});
    for (manifest, cause) in [
        (
            registration("hook", &idle),
            "none of its hooks, such as hook.example.com, has a rule",
        ),
        (other, "no hook leads to it, and it has registered none"),
    ] {
        with_server(DENY_ALL, &manifest)
            .configure("    serviceAccount: default/powerless")
            .scenario("a", &format!("steps: [{{create: {CREATE}}}]"))
            .run(&["test", "--update"])
            .exits(3)
            .says(cause)
            .says("no server may write a registration");
    }
}

#[test]
fn a_server_without_hooks_that_never_calls_the_cluster_is_not_waited_for() {
    let other = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}});
    with_server(DENY_ALL, &other)
        .scenario("a", &format!("steps: [{{create: {CREATE}}}]"))
        .run(&["test", "--update"])
        .exits(3)
        .says("it has not called the API server");
}

#[test]
fn a_server_whose_hooks_went_with_a_collection_is_not_ready() {
    let script = format!(
        "api('DELETE', REGISTRATIONS + '?fieldSelector=metadata.name%3Dhook')\n{LEAVE_IF_AWAITED}"
    );
    with_server(&script, &registration("hook", &hook()))
        .scenario("a", &format!("steps: [{{create: {CREATE}}}]"))
        .run(&["test", "--update"])
        .exits(3)
        .says("| still awaited");
}

#[test]
fn a_hook_that_registers_itself_and_crashes_does_not_pass() {
    let script = format!(
        "api('POST', REGISTRATIONS, {})\nserve(None)",
        registration("own", &hook())
    );
    let other = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "other"}});
    with_server(&script, &other)
        .scenario("a", &format!("steps: [{{create: {CREATE}}}]"))
        .run(&["test", "--update"])
        .exits(1)
        .says("hook.example.com broke")
        .says("'NoneType' object is not callable");
}
