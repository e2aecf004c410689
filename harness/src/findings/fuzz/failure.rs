//! The ways in which one case can fail.

use super::tally::Counted;
use crate::{
    environment::Error,
    findings::{
        cause::cause_of,
        edit::generalised,
        finding::{Explanation, Severity},
        probe::rehearse,
        second_pass::{NOT_IDEMPOTENT, second_pass},
        steps::{allowed, expecting, past_hooks},
        trouble::{Nature, Trouble, UNESCAPED_SLASH},
    },
    k8s::registration::Phase,
    project::scenario::{Action, Expect, Outcome, Step},
    runner::Session,
    transcript::{Decision, Record, Redactor, ServerDecision},
};

/// The names of the fuzzer's findings, by which the config can waive them.
pub(crate) const NAMES: [&str; 10] = [
    BROKEN_CALL,
    "broken-policy",
    "broken-rule",
    "broken-on-invalid",
    "protocol",
    "idempotence",
    "made-invalid",
    "different-verdict",
    "different-message",
    "different-object",
];
pub(super) const BROKEN_CALL: &str = "broken-call";

const CALL_FAILS: Explanation = Explanation {
    consequence: "A valid object makes the hook's call fail, so the request fails, or with \
                  failurePolicy Ignore goes through unchecked.",
    fix: "Handle this input, and answer with a verdict.",
};
const POLICY_FAILS: Explanation = Explanation {
    consequence: "The policy cannot be evaluated for a valid object, so the request fails, or with \
                  failurePolicy Ignore goes through unchecked.",
    fix: "Guard each optional field with has() or `.?`, and each conversion with a test.",
};
const RULE_FAILS: Explanation = Explanation {
    consequence: "A CEL rule of the CRD cannot be evaluated, so the user gets its error in place \
                  of a verdict.",
    fix: "Guard each optional field with has(), or make it required.",
};
const FAILS_ON_INVALID: Explanation = Explanation {
    consequence: "Mutators run before validation. This one fails on an invalid object, so the user \
                  gets its error in place of the field that is wrong.",
    fix: "Let what you cannot handle through unchanged, for the API server to refuse.",
};
const UNUSABLE_ANSWER: Explanation = Explanation {
    consequence: "A valid object gets an answer that the API server cannot use, so the request \
                  fails.",
    fix: "Patch only paths that exist in this object, and answer as the protocol demands.",
};
const MADE_INVALID: Explanation = Explanation {
    consequence: "The change turns a valid object into one that the API server refuses, with an \
                  error about fields that the user never wrote.",
    fix: "Check what you copy, or refuse with your own message.",
};

/// What makes two failures the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Symptom {
    /// One of [`NAMES`].
    pub name: &'static str,
    pub culprit: String,
    /// What went wrong, without the names and values of one request.
    pub cause: String,
}

#[derive(Clone)]
pub(super) struct Failure {
    pub symptom: Symptom,
    pub severity: Severity,
    pub explanation: Explanation,
    /// What was seen, as a redacted sentence.
    pub evidence: String,
    /// A step that fails for as long as the bug is there.
    pub step: Step,
}

/// A redactor that also knows what is secret or generated in one dry run.
pub(super) fn redactor_for(session: &Session, record: &Record) -> Redactor {
    let mut redactor = session.redactor.clone();
    redactor.learn(record);
    redactor
}

/// Whether a mutating hook objected, which it does before the object is validated.
pub(super) fn is_refused_early(record: &Record) -> bool {
    let mut calls = record.objectors().filter_map(Decision::call);
    calls.any(|call| call.phase == Phase::Mutating)
}

/// How a case counts, and all that went wrong in it.
pub(super) async fn examine(
    session: &Session,
    action: &Action,
    record: &Record,
) -> Result<(Counted, Vec<Failure>), Error> {
    let case = Examined {
        session,
        action,
        record,
    };
    let broken_rules = case.broken_rules().await?;
    if !broken_rules.is_empty() {
        return Ok((Counted::Failed, broken_rules));
    }
    let troubles = troubles(record);
    if !troubles.is_empty() {
        return case.judge(troubles).await;
    }
    Ok(match record.outcome {
        Outcome::Denied => (Counted::Denied, Vec::new()),
        Outcome::Allowed if record.mutations().next().is_none() => (Counted::Allowed, Vec::new()),
        Outcome::Allowed => (Counted::Changed, case.second_changes().await?),
        _ => (Counted::Invalid, Vec::new()),
    })
}

/// Every malfunction in a request. A request that failed has at least one.
fn troubles(record: &Record) -> Vec<Trouble> {
    let objections = Trouble::objections(record);
    let mut troubles: Vec<_> = objections
        .filter(|it| it.nature != Nature::Refused)
        .collect();
    for decision in &record.decisions {
        if let Decision::Server(ServerDecision::SkippedHook { hook }) = decision {
            troubles.push(Trouble {
                culprit: hook.clone(),
                nature: Nature::Broken,
                what: "its match conditions cannot be evaluated".to_owned(),
            });
        }
    }
    if troubles.is_empty() {
        troubles.extend(Trouble::malfunction(record));
    }
    if troubles.is_empty() && record.outcome == Outcome::Failed {
        // No call was seen, as when a match condition or a conversion fails.
        troubles.push(Trouble {
            culprit: record.subject.kind.clone(),
            nature: Nature::Broken,
            what: record.message.clone(),
        });
    }
    troubles
}

/// What the API server says of each CEL rule of the CRD that it could not evaluate.
fn unevaluated_rules(record: &Record) -> Vec<&str> {
    let decisions = record.decisions.iter();
    let messages = decisions.filter_map(|decision| match decision {
        Decision::Server(ServerDecision::BrokenRule {
            message,
            rule: None,
            ..
        }) => Some(message),
        _ => None,
    });
    messages.map(String::as_str).collect()
}

/// A step that passes once every rule can be evaluated. What else is invalid in it stays so.
fn past_broken_rules(action: Action, record: &Record) -> Step {
    if record.causes.len() == unevaluated_rules(record).len() {
        return allowed(action);
    }
    let expect = Expect {
        cel: vec!["!message.contains(' evaluating rule: ')".to_owned()],
        ..Expect::outcome(Outcome::Invalid)
    };
    expecting(action, expect)
}

/// A case with its answer.
struct Examined<'a> {
    session: &'a Session,
    action: &'a Action,
    record: &'a Record,
}

impl Examined<'_> {
    /// A fault that the case itself shows. `what` ends a sentence, and is not redacted yet.
    fn fault(
        &self,
        name: &'static str,
        culprit: &str,
        explanation: Explanation,
        what: &str,
    ) -> Failure {
        let what = redactor_for(self.session, self.record).text(what);
        Failure {
            symptom: Symptom {
                name,
                culprit: culprit.to_owned(),
                cause: cause_of(&what),
            },
            severity: Severity::Fault,
            explanation,
            evidence: format!("For a {}, {what}.", self.record.subject.kind),
            step: allowed(self.action.clone()),
        }
    }

    /// The CRD's rules that could not be evaluated.
    async fn broken_rules(&self) -> Result<Vec<Failure>, Error> {
        let broken = unevaluated_rules(self.record);
        let Some(located) = self
            .session
            .locate(self.action)
            .ok()
            .filter(|_| !broken.is_empty())
        else {
            return Ok(Vec::new());
        };
        // The broken rule has kept the case from the validating hooks, which may rightly refuse it
        // once the rule is mended. So the step goes past them, unless it takes a mutator's change.
        let unhooked = past_hooks(self.action.clone());
        let alone = rehearse(self.session, &unhooked).await?.unwrap_or_default();
        let mut failures = Vec::new();
        for message in broken {
            let what = format!("the API server {message}");
            let crd = located.resource.full_name();
            let mut failure = self.fault("broken-rule", &crd, RULE_FAILS, &what);
            if unevaluated_rules(&alone).contains(&message) {
                failure.step = past_broken_rules(unhooked.clone(), &alone);
            }
            failures.push(failure);
        }
        Ok(failures)
    }

    async fn judge(&self, troubles: Vec<Trouble>) -> Result<(Counted, Vec<Failure>), Error> {
        let unhooked = rehearse(self.session, &past_hooks(self.action.clone())).await?;
        if unhooked.is_some_and(|record| record.outcome != Outcome::Invalid) {
            let failures = troubles.iter().map(|trouble| self.malfunction(trouble));
            return Ok((Counted::Failed, failures.collect()));
        }
        let mut failures = Vec::new();
        for trouble in troubles
            .iter()
            .filter(|it| it.nature != Nature::MadeInvalid)
        {
            let mut failure = self.malfunction(trouble);
            // What a validator is shown is valid, if only thanks to a mutator's defaults.
            if self.is_mutator(&trouble.culprit) {
                failure.symptom.name = "broken-on-invalid";
                failure.severity = Severity::Advice;
                failure.explanation = FAILS_ON_INVALID;
                failure.step.expect.outcome = Outcome::Invalid;
            }
            failures.push(failure);
        }
        let is_faulty = failures.iter().any(|it| it.severity == Severity::Fault);
        let counted = if is_faulty {
            Counted::Failed
        } else {
            Counted::Invalid
        };
        Ok((counted, failures))
    }

    fn is_mutator(&self, name: &str) -> bool {
        let mut policies = self.session.environment.project.manifests.policies.iter();
        let mut calls = self.record.calls();
        calls.any(|call| call.hook == name && call.phase == Phase::Mutating)
            || policies.any(|policy| policy.name == name && policy.phase == Phase::Mutating)
    }

    fn malfunction(&self, trouble: &Trouble) -> Failure {
        let is_policy = self.record.rulings().any(|it| it.policy == trouble.culprit);
        let (name, explanation) = match trouble.nature {
            Nature::MadeInvalid => ("made-invalid", MADE_INVALID),
            Nature::Unusable => ("protocol", UNUSABLE_ANSWER),
            Nature::UnescapedSlash => ("protocol", UNESCAPED_SLASH),
            _ if is_policy => ("broken-policy", POLICY_FAILS),
            _ => (BROKEN_CALL, CALL_FAILS),
        };
        let mut failure = self.fault(name, &trouble.culprit, explanation, &trouble.what);
        if trouble.nature == Nature::MadeInvalid {
            // The message names the kind, and one bug shows in each that the mutator matches.
            failure.symptom.cause = cause_of(&self.record.refused_fields().join(" "));
        }
        failure
    }

    /// The mutators that change their own output.
    async fn second_changes(&self) -> Result<Vec<Failure>, Error> {
        let mut failures = Vec::new();
        for (mutator, _) in self.record.mutations() {
            if let Some(second) = second_pass(self.session, self.action, mutator).await? {
                let what = format!("a second pass changes {}", generalised(&second.pointer));
                failures.push(Failure {
                    step: second.step,
                    ..self.fault("idempotence", mutator.by(), NOT_IDEMPOTENT, &what)
                });
            }
        }
        Ok(failures)
    }
}
