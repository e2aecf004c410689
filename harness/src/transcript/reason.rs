//! Each party's reason for a request's outcome. Several may refuse at once, and the client hears
//! only one of them.

use super::{Decision, Effect, Record, Verdict};
use crate::project::scenario::Outcome;

/// One party's reason for an outcome.
pub struct Reason<'a> {
    /// The hook or policy, unless it is the API server's own reason.
    pub by: Option<&'a str>,
    pub code: u16,
    /// The API server's words before a denial's message, which name the hook or policy.
    pub wrapper: String,
    pub message: String,
}

impl Reason<'_> {
    /// Whether the message has this text. It may start in the wrapper, as a text does that was
    /// copied from kubectl, but the wrapper alone proves nothing of why the request was denied.
    pub fn says(&self, text: &str) -> bool {
        let whole = self.whole();
        let end = whole.rfind(text).map(|start| start + text.len());
        text.is_empty() || end.is_some_and(|end| end > self.wrapper.len())
    }

    /// The reason as a client hears it.
    pub fn whole(&self) -> String {
        format!("{}{}", self.wrapper, self.message)
    }
}

/// The reasons for a record's outcome. There is always one.
pub fn reasons(record: &Record) -> Vec<Reason<'_>> {
    let decisions = record.decisions.iter();
    let mut reasons: Vec<_> = decisions.filter_map(|one| reason_of(record, one)).collect();
    if reasons.is_empty() {
        reasons.push(reason_in_reply(record));
    }
    reasons
}

fn reason_of<'a>(record: &Record, decision: &'a Decision) -> Option<Reason<'a>> {
    let by = decision.by();
    let (code, wrapper, message) = match record.outcome {
        Outcome::Denied => {
            let (code, message) = decision.denial()?;
            (code, wrapper(decision), message.to_owned())
        }
        Outcome::Failed => {
            let is_call = decision.call().is_some();
            let code = if is_call && record.code >= 300 {
                500
            } else {
                record.code
            };
            (code, String::new(), breakage(record, decision)?)
        }
        Outcome::Allowed if has_allowed(decision) => {
            (record.code, String::new(), record.warnings.join("\n"))
        }
        Outcome::Allowed | Outcome::Invalid => return None,
    };
    let by = Some(by);
    Some(Reason {
        by,
        code,
        wrapper,
        message,
    })
}

fn has_allowed(decision: &Decision) -> bool {
    match decision {
        Decision::Hook(call) => call.verdict == Verdict::Allowed,
        Decision::Policy(_) => true,
        Decision::Server(_) => false,
    }
}

fn wrapper(decision: &Decision) -> String {
    match decision.ruling() {
        Some(ruling) => format!(
            "ValidatingAdmissionPolicy '{}' with binding '{}' denied request: ",
            ruling.policy, ruling.binding
        ),
        None => hook_wrapper(decision.by()),
    }
}

fn hook_wrapper(hook: &str) -> String {
    format!("admission webhook {hook:?} denied the request: ")
}

/// All that is known of how a party broke.
fn breakage(record: &Record, decision: &Decision) -> Option<String> {
    let by = decision.by();
    match decision {
        Decision::Hook(call) => match &call.verdict {
            Verdict::Broke { cause, detail, .. } => {
                Some(format!("{by} broke: {cause}\n{detail}\n{}", record.message))
            }
            _ => None,
        },
        Decision::Policy(ruling) => match &ruling.effect {
            // The API server's own words say more, if it is this error that it reports.
            Effect::Broke { detail }
                if record.message.contains(&format!("'{by}'"))
                    && record.message.ends_with(detail) =>
            {
                Some(record.message.clone())
            }
            Effect::Broke { detail } => {
                Some(format!("policy {by} could not be evaluated: {detail}"))
            }
            _ => None,
        },
        Decision::Server(_) => Some(format!("{by} was skipped: {}", decision.breakage()?)),
    }
}

/// The reason where no decision gives one, as for a `deployed` webhook or an invalid object.
fn reason_in_reply(record: &Record) -> Reason<'_> {
    let mut reason = Reason {
        by: None,
        code: record.code,
        wrapper: String::new(),
        message: record.message.clone(),
    };
    if record.code < 300 {
        reason.message = record.warnings.join("\n");
    } else if let Some((hook, message)) = record.untapped_denial() {
        reason.by = Some(hook);
        reason.wrapper = hook_wrapper(hook);
        message.clone_into(&mut reason.message);
    } else if let Some((_, rest)) = record.message.split_once("webhook \"") {
        reason.by = rest.split('"').next();
    }
    reason
}
