use serde_json::{Value, json};

use super::{PolicySet, may_be_cut, scope, witness};
use crate::transcript::{Effect, Ruling, ServerDecision, samples::allowing};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";

fn written() -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": "p"},
        "spec": {
            "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
            "matchConstraints": {"namespaceSelector": {}},
            "validations": [
                {"expression": "a", "message": "same"},
                {"expression": "b", "message": "same"},
                {"expression": "c", "messageExpression": "x ? (y) : (z) // é"},
                {"expression": "d", "message": "own", "reason": "Forbidden"},
            ],
        },
    })
}

fn stored(mut policy: Value) -> Value {
    policy["spec"]["matchConditions"] = json!([{"name": scope::CONDITION, "expression": "true"}]);
    scope::instrument(&mut policy);
    policy
}

fn set(action: &str) -> PolicySet {
    let binding = json!({
        "apiVersion": API_VERSION,
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": "b"},
        "spec": {"policyName": "p", "validationActions": action.split(',').collect::<Vec<_>>()},
    });
    PolicySet::new(&[stored(written()), binding])
}

/// The ruling for a denial with this message, and the message that the client is left with.
fn refusal(message: &str) -> (Ruling, String) {
    let start = "x is forbidden: ValidatingAdmissionPolicy 'p' with binding 'b' denied request: ";
    let mut status = json!({"message": format!("{start}{message}")});
    let ruling = set("Deny").read_refusal(422, &mut status).remove(0);
    (
        ruling,
        status["message"].as_str().unwrap().replace(start, ""),
    )
}

#[test]
fn a_stored_policy_can_be_written_back_and_restored() {
    let mut policy = stored(stored(written()));
    assert_eq!(policy, stored(written()));
    assert_ne!(
        policy["spec"]["validations"],
        written()["spec"]["validations"]
    );
    scope::restore(&mut policy);
    assert_eq!(policy, written());
}

#[test]
fn a_denial_tells_its_validation_and_loses_its_mark() {
    for (said, index, heard) in [
        ("[admitkit:1]", Some(1), "same"),
        ("[admitkit:2]computed", Some(2), "computed"),
        ("own", Some(3), "own"),
    ] {
        let (ruling, left) = refusal(said);
        let message = heard.to_owned();
        assert_eq!(ruling.effect, Effect::Denied { code: 422, message });
        assert_eq!((ruling.validation, left.as_str()), (index, heard));
    }
}

#[test]
fn an_error_or_a_missing_mark_is_no_denial_but_a_missing_parameter_is() {
    for said in [
        "failed expression: c",
        "expression 'a' resulted in error: no such key",
    ] {
        assert!(
            matches!(refusal(said).0.effect, Effect::Broke { .. }),
            "{said}"
        );
    }
    let missing = "failed to configure binding: no params found for policy binding with `Deny`";
    assert!(matches!(refusal(missing).0.effect, Effect::Denied { .. }));
}

#[test]
fn a_twin_tells_of_its_original_up_to_the_first_denial() {
    let set = set("Deny,Audit");
    let twin = set.iter().next().unwrap().twin.clone().unwrap();
    let start = format!("Validation failed for ValidatingAdmissionPolicy '{twin}' with binding");
    let mut warnings = vec![
        "someone else's".to_owned(),
        format!("{start} '{twin}-0': [admitkit:3]"),
        format!("{start} '{twin}-0': [admitkit:2]computed"),
    ];
    let rulings = set.read_warnings(&mut warnings);
    let effects: Vec<_> = rulings.into_iter().map(|ruling| ruling.effect).collect();
    let message = "computed".to_owned();
    let denied = Effect::Denied {
        code: 422,
        message: message.clone(),
    };
    assert_eq!(effects, [denied, Effect::Audited { message }]);
    assert_eq!(warnings, ["someone else's"]);
}

#[test]
fn warnings_may_be_cut_only_at_the_limits() {
    assert!(!may_be_cut(&vec!["x".repeat(300); 13]));
    assert!(may_be_cut(&vec!["x".repeat(128); 32]));
    assert!(may_be_cut(&["é".repeat(256)]));
}

#[test]
fn a_hook_is_skipped_for_an_error_only_if_it_neither_ran_nor_declined() {
    let called = ["matched.a", "matched.b", "declined.b", "matched.c"];
    let skipped = witness::skipped_hooks(&called, &[allowing("a")]);
    assert_eq!(skipped, [ServerDecision::SkippedHook { hook: "c".into() }]);
}
