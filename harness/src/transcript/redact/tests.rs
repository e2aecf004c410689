use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::Redactor;
use crate::{
    project::scenario::{Action, Expect, Outcome, Step, Subject, Verb},
    transcript::{
        Record, Verdict, render,
        samples::{concluded, denying, patching, seeded},
    },
};

fn secret(data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": data})
}

fn config_map(data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data})
}

/// The snapshot of a hook that adds this value to a ConfigMap.
fn snapshot_of_adding(redactor: &Redactor, value: &str) -> String {
    let after = config_map(&json!({"k": value}));
    let call = patching(&config_map(&json!({})), &after);
    render(&[redactor.redact(&concluded(201, after, vec![call]))])
}

#[test]
fn names_a_masked_word_by_its_source() {
    let mut redactor = Redactor::default();
    let data = json!({"user": "postgres", "modes": "Always\nIfNotPresent"});
    redactor.learn_secrets(&secret(&data), "Secret");
    for (value, alias) in [
        ("postgres:16", "{masked Secret/s user}:16"),
        ("cG9zdGdyZXM=", "{masked Secret/s user in base64}"),
        ("Always", "{masked Secret/s modes line 1}"),
        ("IfNotPresent", "{masked Secret/s modes line 2}"),
    ] {
        let snapshot = snapshot_of_adding(&redactor, value);
        assert!(snapshot.contains(alias), "{snapshot}");
    }
    assert_eq!(redactor.text("as postgres"), "as {masked}");
}

#[test]
fn hides_the_clock_but_not_a_time_that_a_scenario_states() {
    let now = k8s_openapi::jiff::Timestamp::now().to_string();
    let redactor = Redactor::default();
    assert!(snapshot_of_adding(&redactor, &format!("at {now}")).contains("at {time}"));
    assert!(snapshot_of_adding(&redactor, "2020-01-01T00:00:00Z").contains("2020-01-01T"));
}

#[test]
fn hides_names_made_from_the_namespace_and_from_generate_name() {
    let names = vec![("test-abc-000001".to_owned(), "{namespace}".to_owned())];
    let mut redactor = Redactor::default().with_names(names);
    let sent = json!({"metadata": {"generateName": "web-"}});
    redactor.learn(&Record {
        sent,
        ..Record::default()
    });
    assert_eq!(
        redactor.text("test_abc_000001 TEST_ABC_000001 testabc000001 web-x7k2p web-server"),
        "{namespace with _} {NAMESPACE with _} {namespace without -} web-{generated} web-server"
    );
}

#[test]
fn hides_the_tap_and_the_short_secrets_of_a_list() {
    let url = format!("https://127.0.0.1:4321/{}/hook/7", "a1".repeat(16));
    let mut registration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "webhooks": [{"clientConfig": {"url": url, "caBundle": "Y2E="}}],
    });
    let redactor = Redactor::default();
    redactor.object(&mut registration, &Value::Null);
    assert_eq!(registration["webhooks"], json!([{"clientConfig": "{tap}"}]));
    assert_eq!(redactor.text(&format!("Post \"{url}\"")), "Post \"{tap}\"");

    let mut list = json!({"kind": "SecretList", "items": [{"data": {"pin": "MQ=="}}]});
    redactor.object(&mut list, &Value::Null);
    assert_eq!(list["items"][0]["data"]["pin"], "{masked}");
}

/// The ways in which a scenario may send a secret.
fn carriers(password: &str) -> [Value; 4] {
    let docker = json!({"auths": {"r.example.com": {"password": password}}}).to_string();
    [
        secret(&json!({"password": password})),
        secret(&json!({".dockerconfigjson": docker})),
        json!({"data": {"password": STANDARD.encode(password)}}),
        json!([{"op": "add", "path": "/stringData", "value": {"password": password}}]),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_planted_secret_is_in_nothing_that_can_be_printed(
        around in "[ -~é\n]{0,12}",
        carrier in 0..4_usize,
        padding in 0..400_usize,
    ) {
        let password = format!("{around}PLANTED{around}.");
        let quoted = json!(password).to_string();
        let said = format!("{} {password} {quoted} {}", "x".repeat(padding), json!(quoted));
        let copy = config_map(&json!({"k": said, "b": STANDARD.encode(&password)}));
        let mut broken = denying("broken", 400, "");
        let (cause, detail) = ("it answered HTTP 422".to_owned(), said.clone());
        broken.verdict = Verdict::Broke { cause, detail, protocol: false };
        let copying = patching(&config_map(&json!({})), &copy);
        let calls = vec![copying, denying("denier", 403, &said), broken];
        let mut record = concluded(500, json!({"message": said}), calls);
        record.subject.kind = "Secret".into();
        record.sent = carriers(&password)[carrier].clone();
        let mut redactor = Redactor::default();
        redactor.learn(&record);

        let redacted = redactor.redact(&record);
        let report = serde_json::to_value(&redacted).unwrap();
        let patch = report["calls"][0]["response"]["response"]["patch"].as_str().unwrap();
        let action = Action::on(Verb::Create, Subject::Object(copy));
        let mut step = Step { action, ..Step::default() };
        redactor.disguise_step(&mut step);
        let printed = [
            report.to_string(),
            String::from_utf8(STANDARD.decode(patch).unwrap()).unwrap(),
            format!("{record:?} {redacted:?} {step:?} {}", redacted.sent),
            record.unmet(&Expect::outcome(Outcome::Allowed), &redactor).unwrap(),
            render(&[redacted]),
        ];
        for text in printed {
            prop_assert!(!text.contains("PLAN"), "{text}");
            prop_assert!(!text.contains(&STANDARD.encode(&password)), "{text}");
        }
    }
}
