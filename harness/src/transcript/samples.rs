//! Records and calls for the tests of this folder.

use std::time::{Duration, Instant};

use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{Call, Record, Subject, Verdict, policies::PolicySet};
use crate::k8s::registration::Phase;

/// Makes a property test quick, and the same on every run.
pub fn seeded() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A call of a validating hook that allows.
pub fn allowing(hook: &str) -> Call {
    Call {
        hook: hook.to_owned(),
        phase: Phase::Validating,
        verdict: Verdict::Allowed,
        warnings: Vec::new(),
        request: json!({"request": {"operation": "CREATE"}}),
        response: Value::Null,
        patched: None,
        lost: Vec::new(),
        injected: false,
        fails_closed: true,
        route: hook.bytes().map(usize::from).sum(),
        started: Instant::now(),
        duration: Duration::ZERO,
    }
}

pub fn denying(hook: &str, code: u16, message: &str) -> Call {
    let message = message.to_owned();
    Call {
        verdict: Verdict::Denied { code, message },
        ..allowing(hook)
    }
}

pub fn patching(before: &Value, after: &Value) -> Call {
    let patch = STANDARD.encode(json_patch::diff(before, after).to_string());
    Call {
        phase: Phase::Mutating,
        request: json!({"request": {"operation": "CREATE", "object": before}}),
        response: json!({"response": {"allowed": true, "patch": patch}}),
        patched: Some(after.clone()),
        ..allowing("mutator")
    }
}

/// The record of a create of `ConfigMap/c` that got this reply.
pub fn concluded(code: u16, mut body: Value, calls: Vec<Call>) -> Record {
    let mut record = Record {
        subject: Subject {
            kind: "ConfigMap".into(),
            name: "c".into(),
        },
        is_tapped: true,
        ..Record::default()
    };
    let rulings = PolicySet::default().read_refusal(code, &mut body);
    record.conclude(
        code,
        body,
        calls,
        rulings.into_iter().map(super::Decision::Policy).collect(),
    );
    record
}
