//! Reads what policies did out of the API server's refusals and warnings.

use serde_json::Value;

use super::{BoundPolicy, PolicySet, marks, twin};
use crate::{
    k8s::{
        object::Fields,
        policy::{Binding, ValidationAction},
        registration::Phase,
    },
    transcript::{Effect, Ruling},
};

const VALIDATING: &str = "ValidatingAdmissionPolicy '";
const WARNING: &str = "Validation failed for ValidatingAdmissionPolicy '";
const DENIED: &str = " denied request: ";
/// What starts the message of a policy that was not even asked whether it matches.
const UNCONFIGURED: &str = "failed to configure ";
const MISSING_PARAMETER: &str = "no params found for policy binding";
/// The API server's words for an expression that could not be evaluated.
const BROKEN: [&str; 6] = [
    "' resulted in error: ",
    "' resulted in unsupported return type: ",
    "compilation error: ",
    "compilation failed: ",
    "running out of cost budget",
    "failed messageExpression: ",
];
const BROKEN_MESSAGE: &str = "its messageExpression broke, or gave several lines";

/// Once a reply's warnings pass this many characters, the API server cuts each one short.
const WARNINGS_LIMIT: usize = 4096;
const CUT_LENGTH: usize = 256;

/// Whether the API server may have cut or dropped some of these warnings.
pub fn may_be_cut(warnings: &[String]) -> bool {
    let mut lengths = warnings.iter().map(|warning| warning.chars().count());
    lengths.clone().sum::<usize>() >= WARNINGS_LIMIT || lengths.any(|length| length == CUT_LENGTH)
}

/// Whether a policy refused for its parameters, which no match condition can prevent.
pub fn is_configuration_error(ruling: &Ruling) -> bool {
    match &ruling.effect {
        Effect::Denied { message: text, .. } | Effect::Broke { detail: text } => {
            text.starts_with(UNCONFIGURED)
        }
        _ => false,
    }
}

/// Whether a message is the API server's own, about an expression that it could not evaluate.
pub fn is_evaluation_error(message: &str) -> bool {
    BROKEN.iter().any(|words| message.contains(words))
}

/// Whether a refusal's message is about a mutating policy.
pub fn is_mutating_refusal(message: &str) -> bool {
    message.starts_with("policy ") && message.contains(DENIED)
}

/// What the API server says of one policy and binding.
struct Said<'a> {
    policy: &'a str,
    /// Empty if the policy broke before any binding was looked at.
    binding: &'a str,
    message: &'a str,
}

/// What a failed validation's message amounts to.
enum Failure {
    /// The validation's index, if that can be told, and its author's message.
    Unmet(Option<usize>, String),
    Broke(Option<usize>, String),
}

impl<'a> Said<'a> {
    /// Reads `NAME' with binding 'NAME'`, then `separator`, then the message.
    fn parse(text: &'a str, separator: &str) -> Option<Self> {
        let (policy, rest) = text.split_once(['\'', '"'])?;
        let (binding, rest) = match rest.strip_prefix(" with binding '") {
            Some(rest) => rest.split_once('\'')?,
            None => ("", rest),
        };
        let message = rest.strip_prefix(separator)?;
        Some(Self {
            policy,
            binding,
            message,
        })
    }

    fn ruling(&self, validation: Option<usize>, effect: Effect) -> Ruling {
        Ruling {
            policy: self.policy.to_owned(),
            binding: self.binding.to_owned(),
            validation,
            effect,
        }
    }
}

impl PolicySet {
    /// The policies that a refusal names. Takes the marks out of it.
    pub fn read_refusal(&self, code: u16, status: &mut Value) -> Vec<Ruling> {
        let message = status.text("/message").to_owned();
        if is_mutating_refusal(&message) {
            // Mutating policies all run, and each error is one cause.
            let causes = status.items("/details/causes").iter();
            return causes
                .filter_map(|cause| self.read_mutating_error(code, cause.text("/message")))
                .collect();
        }
        let said = message
            .split_once(VALIDATING)
            .filter(|_| !message.starts_with("admission "));
        let Some(mut said) = said.and_then(|(_, rest)| Said::parse(rest, DENIED)) else {
            return Vec::new();
        };
        if let Some(bound) = self.original_of(said.policy) {
            said.policy = bound.name();
        }
        let ruling = match self.judge(&said) {
            Failure::Broke(index, detail) => said.ruling(index, Effect::Broke { detail }),
            Failure::Unmet(index, message) => {
                replace_ending(status, said.message, &message);
                said.ruling(index, Effect::Denied { code, message })
            }
        };
        vec![ruling]
    }

    fn read_mutating_error(&self, code: u16, text: &str) -> Option<Ruling> {
        let quoted = text.strip_prefix("policy ")?.strip_prefix(['\'', '"'])?;
        let mut said = Said::parse(quoted, DENIED)?;
        if let Some(bound) = self.original_of(said.policy) {
            said.policy = bound.name();
        }
        let message = said.message.to_owned();
        let effect = if message.contains(MISSING_PARAMETER) {
            Effect::Denied { code, message }
        } else {
            Effect::Broke { detail: message }
        };
        Some(said.ruling(None, effect))
    }

    /// What the policies' warnings tell. Takes out the twins' warnings, and the others' marks.
    pub fn read_warnings(&self, warnings: &mut Vec<String>) -> Vec<Ruling> {
        let mut rulings = Vec::new();
        let mut told = Vec::new();
        for warning in std::mem::take(warnings) {
            let said = warning
                .strip_prefix(WARNING)
                .and_then(|rest| Said::parse(rest, ": "));
            let Some(said) = said else {
                warnings.push(warning);
                continue;
            };
            if let Some(bound) = self.original_of(said.policy) {
                told.extend(read_twin(bound, &said));
                continue;
            }
            let start = &warning[..warning.len() - said.message.len()];
            match self.judge(&said) {
                Failure::Unmet(index, message) => {
                    warnings.push(format!("{start}{message}"));
                    rulings.push(said.ruling(index, Effect::Warned { message }));
                }
                Failure::Broke(index, detail) => {
                    rulings.push(said.ruling(index, Effect::Broke { detail }));
                    warnings.push(warning);
                }
            }
        }
        rulings.extend(up_to_first_denials(told));
        rulings
    }

    /// Whether a warning is a validating policy's.
    pub fn is_policy_warning(warning: &str) -> bool {
        warning.starts_with(WARNING)
    }

    fn judge(&self, said: &Said<'_>) -> Failure {
        let message = said.message;
        let bound = self.find(Phase::Validating, said.policy);
        let validations = bound.map_or(&[][..], |bound| &bound.policy.spec.validations);
        if let Some((label, rest)) = marks::split(message)
            && let Ok(index) = label.parse::<usize>()
            && let Some(validation) = validations.get(index)
        {
            let message = if rest.is_empty() {
                validation.fixed_message()
            } else {
                rest.to_owned()
            };
            return Failure::Unmet(Some(index), message);
        }
        let fixed = validations
            .iter()
            .position(|one| one.fixed_message() == message);
        match fixed {
            Some(index) if marks::is_marked(&validations[index]) => {
                Failure::Broke(fixed, format!("{BROKEN_MESSAGE}: {message}"))
            }
            Some(_) => Failure::Unmet(fixed, message.to_owned()),
            None if message.contains(MISSING_PARAMETER) => Failure::Unmet(None, message.to_owned()),
            None if message.starts_with(UNCONFIGURED) || is_evaluation_error(message) => {
                Failure::Broke(None, message.to_owned())
            }
            None => Failure::Unmet(None, message.to_owned()),
        }
    }
}

/// Rewrites the end of a status' message, and of each of its causes'.
fn replace_ending(status: &mut Value, old: &str, new: &str) {
    crate::k8s::object::rewrite_texts(status, &|text, _| {
        Some(format!(
            "{}{DENIED}{new}",
            text.strip_suffix(old)?.strip_suffix(DENIED)?
        ))
    });
}

/// What one warning of a twin says of its original. A binding that warns speaks for itself.
fn read_twin(bound: &BoundPolicy, said: &Said<'_>) -> Vec<Ruling> {
    let index = said
        .binding
        .rsplit('-')
        .next()
        .and_then(|index| index.parse::<usize>().ok());
    let Some(binding) = index.and_then(|index| bound.bindings.get(index)) else {
        return Vec::new();
    };
    let original = Said {
        policy: bound.name(),
        binding: &binding.name,
        message: said.message,
    };
    let Some((label, text)) = marks::split(said.message) else {
        let (index, detail) = twin_error(bound, said.message);
        return vec![original.ruling(index, Effect::Broke { detail })];
    };
    if let Some(index) = label.strip_suffix(twin::BROKEN) {
        let detail = BROKEN_MESSAGE.to_owned();
        return vec![original.ruling(index.parse().ok(), Effect::Broke { detail })];
    }
    if let Some(index) = label.strip_prefix(twin::ANNOTATION) {
        let annotations = &bound.policy.spec.audit_annotations;
        let annotation = index
            .parse::<usize>()
            .ok()
            .and_then(|index| annotations.get(index));
        let effect = annotation.map(|annotation| Effect::Annotated {
            key: annotation.key.clone(),
            value: text.to_owned(),
        });
        return effect
            .map(|effect| original.ruling(None, effect))
            .into_iter()
            .collect();
    }
    let index = label.parse().ok();
    let effects = index.map(|index| effects(bound, binding, index, text));
    let effects = effects.into_iter().flatten();
    effects
        .map(|effect| original.ruling(index, effect))
        .collect()
}

/// What a binding does when the validation at `index` fails with this computed message.
fn effects(bound: &BoundPolicy, binding: &Binding, index: usize, computed: &str) -> Vec<Effect> {
    let Some(validation) = bound.policy.spec.validations.get(index) else {
        return Vec::new();
    };
    let message = if computed.is_empty() {
        validation.fixed_message()
    } else {
        computed.to_owned()
    };
    let actions = binding.spec.validation_actions.iter();
    actions
        .filter_map(|action| {
            let (code, message) = (validation.code(), message.clone());
            match action {
                ValidationAction::Deny => Some(Effect::Denied { code, message }),
                ValidationAction::Audit => Some(Effect::Audited { message }),
                ValidationAction::Warn => None,
            }
        })
        .collect()
}

/// Puts a twin's error in the author's terms, with the validation's index if it has one.
fn twin_error(bound: &BoundPolicy, message: &str) -> (Option<usize>, String) {
    let named = message.split_once(&format!("variable \"{}", twin::VARIABLE));
    let parts = named.and_then(|(_, rest)| rest.split_once("\" fails to evaluate: "));
    let Some((label, cause)) = parts else {
        return (None, message.to_owned());
    };
    let index = label.parse::<usize>().ok();
    let subject = match index.and_then(|index| bound.policy.spec.validations.get(index)) {
        Some(validation) => format!("expression '{}'", validation.expression.trim()),
        None if label == twin::CONDITIONS => "a match condition".to_owned(),
        None => "an audit annotation".to_owned(),
    };
    (index, format!("{subject} resulted in error: {cause}"))
}

/// A binding that denies gives only its first failure, so that an earlier validation can guard the
/// fields that a later one reads. A twin tells of all.
fn up_to_first_denials(mut told: Vec<Ruling>) -> Vec<Ruling> {
    let denials = told
        .iter()
        .filter(|ruling| matches!(ruling.effect, Effect::Denied { .. }));
    let denials: Vec<_> = denials.cloned().collect();
    told.retain(|ruling| {
        !denials.iter().any(|denial| {
            (&denial.policy, &denial.binding) == (&ruling.policy, &ruling.binding)
                && denial.validation < ruling.validation
        })
    });
    told
}
