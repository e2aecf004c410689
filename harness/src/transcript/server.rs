//! Reads what the API server decided on its own account: invalid fields, a CRD's CEL rules, and
//! Pod Security.

use serde_json::{Deserializer, Value};

use super::{ServerDecision, decision::Violation};
use crate::k8s::{cel_rule::CelRule, object::Fields};

const POD_SECURITY_REFUSAL: &str = "violates PodSecurity \"";
const POD_SECURITY_WARNING: &str = "would violate PodSecurity \"";
/// How Go prints the field of a rule on the whole object.
const NO_FIELD: &str = "<nil>";
/// What a cause says of a rule that could not be evaluated, before the rule's message.
const UNEVALUATED: &str = " evaluating rule: ";

/// The fields and the Pod Security level that a refusal names, and Pod Security's warnings.
pub fn decisions(message: &str, causes: &[Value], warnings: &[String]) -> Vec<ServerDecision> {
    let mut decisions = Vec::new();
    let mut fields: Vec<_> = causes
        .iter()
        .map(field)
        .filter(|field| !field.is_empty())
        .collect();
    fields.sort_unstable();
    fields.dedup();
    if !fields.is_empty() {
        let fields = fields.into_iter().map(str::to_owned).collect();
        decisions.push(ServerDecision::RefusedFields(fields));
    }
    let refusal = message.split_once(&format!("forbidden: {POD_SECURITY_REFUSAL}"));
    let refusal = refusal.and_then(|(_, rest)| violation(rest));
    decisions.extend(refusal.map(ServerDecision::PodSecurityRefusal));
    let warned = warnings
        .iter()
        .filter_map(|warning| warning.strip_prefix(POD_SECURITY_WARNING));
    decisions.extend(
        warned
            .filter_map(violation)
            .map(ServerDecision::PodSecurityWarning),
    );
    decisions
}

fn field(cause: &Value) -> &str {
    match cause.text("/field") {
        NO_FIELD => "",
        field => field,
    }
}

fn violation(text: &str) -> Option<Violation> {
    let (level, reasons) = text.split_once("\": ")?;
    Some(Violation {
        level: level.to_owned(),
        reasons: reasons.to_owned(),
    })
}

/// The rules that the causes of a refusal come from. A cause names only a field and a message.
pub fn broken_rules(causes: &[Value], rules: &[CelRule]) -> Vec<ServerDecision> {
    let mut broken = Vec::new();
    for cause in causes {
        let (field, said) = (field(cause), authors_part(cause.text("/message")));
        let fits = rules.iter().filter(|rule| rule.reports_at(field));
        let fits = fits.filter_map(|rule| Some((likeness(rule, cause, said)?, rule)));
        let Some((_, rule)) = fits.max_by_key(|(likeness, rule)| (*likeness, rule.path.len()))
        else {
            continue;
        };
        let (message, rule) = if said.contains(UNEVALUATED) {
            (
                format!("could not evaluate: {}", rule.fixed_message()),
                None,
            )
        } else if rule.is_duplicate_check() {
            (rule.fixed_message(), Some(rule.id()))
        } else {
            (said.to_owned(), Some(rule.id()))
        };
        let field = field.to_owned();
        broken.push(ServerDecision::BrokenRule {
            field,
            message,
            rule,
        });
    }
    broken
}

/// How well a cause fits a rule, if at all: the more of the rule's own words it has, the better.
fn likeness(rule: &CelRule, cause: &Value, said: &str) -> Option<usize> {
    let is_unevaluated = said
        .split_once(UNEVALUATED)
        .is_some_and(|(_, named)| named == rule.rule.trim() || named == rule.fixed_message());
    if said == rule.fixed_message() || is_unevaluated {
        return Some(usize::MAX);
    }
    if cause.text("/reason") != rule.reason() {
        return None;
    }
    // The API server drops the message of such a rule.
    if rule.is_duplicate_check() {
        return Some(0);
    }
    // The schema's own complaints all name their field so.
    if rule.message_expression.is_none() || said.contains(" in body ") {
        return None;
    }
    let literals = rule.message_literals();
    let quoted = literals
        .iter()
        .filter(|literal| said.contains(literal.trim()));
    let length = quoted.map(|literal| literal.len()).sum();
    (length > 0 || literals.is_empty()).then_some(length)
}

/// A cause's message without the API server's start, whose wording differs between versions.
fn authors_part(message: &str) -> &str {
    let Some(rest) = message.strip_prefix("Invalid value: ") else {
        return message.split_once(": ").map_or(message, |(_, rest)| rest);
    };
    // Next comes the value or its type, as JSON, unless it is left out.
    let mut values = Deserializer::from_str(rest).into_iter::<Value>();
    match values.next() {
        Some(Ok(_)) => rest[values.byte_offset()..]
            .strip_prefix(": ")
            .unwrap_or(rest),
        _ => rest,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::cel_rule;

    #[test]
    fn finds_each_causes_rule_in_the_wording_of_any_version() {
        let schema = json!({"properties": {"list": {"items": {"x-kubernetes-validations": [
            {"rule": "a", "message": "fixed"},
            {"rule": "b"},
            {"rule": "c", "messageExpression": "'at most ' + string(self.max)"},
            {"rule": "d", "messageExpression": "'at least ' + string(self.min)"},
        ]}}}});
        let rules = cel_rule::in_schema(&schema);
        let causes = [
            "Invalid value: \"object\": fixed",
            "Invalid value: failed rule: b",
            "Invalid value: 7: at least 9",
            "Invalid value: 7: list[1] in body should be at most 3",
        ]
        .map(|text| json!({"field": "list[1]", "reason": "FieldValueInvalid", "message": text}));
        let expected = [("fixed", 0), ("failed rule: b", 1), ("at least 9", 3)];
        let expected = expected.map(|(message, index)| ServerDecision::BrokenRule {
            field: "list[1]".into(),
            message: message.into(),
            rule: Some(rules[index].id()),
        });
        assert_eq!(broken_rules(&causes, &rules), expected);
    }
}
