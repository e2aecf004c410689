//! The CEL rules of a CRD's schema, in `x-kubernetes-validations`.

use serde::Deserialize;
use serde_json::Value;

use super::object::Fields;

const KEY: &str = "x-kubernetes-validations";

/// One rule, and where it stands.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CelRule {
    /// The field that it is on, as the API server's errors spell it but with nothing in brackets:
    /// `spec.ports[].name`. Empty for the whole object.
    #[serde(skip)]
    pub path: String,
    pub rule: String,
    pub message: Option<String>,
    pub message_expression: Option<String>,
    reason: Option<String>,
    field_path: Option<String>,
}

/// What tells a rule from others. The copies of one rule in several places and versions share it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuleId {
    /// Its message, or else the expression that gives its message, or else the rule itself.
    pub label: String,
    pub rule: String,
}

impl CelRule {
    pub fn id(&self) -> RuleId {
        let label = self.message.as_ref().or(self.message_expression.as_ref());
        RuleId {
            label: label.unwrap_or(&self.rule).trim().to_owned(),
            rule: self.rule.clone(),
        }
    }

    /// What the API server says where no message is computed.
    pub fn fixed_message(&self) -> String {
        match self.message.as_deref().map(str::trim) {
            Some(message) if !message.is_empty() => message.to_owned(),
            _ => format!("failed rule: {}", self.rule.trim()),
        }
    }

    /// The `reason` of the cause that it gives.
    pub fn reason(&self) -> &str {
        self.reason.as_deref().unwrap_or("FieldValueInvalid")
    }

    pub fn is_duplicate_check(&self) -> bool {
        self.reason() == "FieldValueDuplicate"
    }

    /// Whether its error may be reported for this field.
    pub fn reports_at(&self, field: &str) -> bool {
        let field = without_indexes(field);
        field == self.path || (self.field_path.is_some() && field.starts_with(&self.path))
    }

    /// The quoted texts of its `messageExpression`, in the pieces that are not escapes or verbs.
    pub fn message_literals(&self) -> Vec<&str> {
        let mut literals = Vec::new();
        let mut rest = self.message_expression.as_deref().unwrap_or_default();
        while let Some(start) = rest.find(['\'', '"']) {
            let (quote, after) = rest[start..].split_at(1);
            let Some((literal, after)) = after.split_once(quote) else {
                break;
            };
            let mut pieces = literal.split(['\\', '%']);
            literals.extend(pieces.next());
            literals.extend(pieces.filter_map(|piece| piece.get(1..)));
            rest = after;
        }
        literals.retain(|literal| !literal.trim().is_empty());
        literals
    }
}

fn without_indexes(field: &str) -> String {
    let mut pieces = field.split('[');
    let mut path = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        path.push_str("[]");
        path.push_str(piece.split_once(']').map_or("", |(_, rest)| rest));
    }
    path
}

/// The rules of each served version of a CRD.
pub fn in_crd(crd: &Value) -> Vec<CelRule> {
    let versions = crd.items("/spec/versions").iter();
    let served = versions.filter(|version| version["served"] == true);
    served
        .flat_map(|version| in_schema(&version["schema"]["openAPIV3Schema"]))
        .collect()
}

/// The rules of a schema, and of all the schemas in it.
pub fn in_schema(schema: &Value) -> Vec<CelRule> {
    let mut rules = Vec::new();
    collect(schema, "", &mut rules);
    rules
}

fn collect(schema: &Value, path: &str, rules: &mut Vec<CelRule>) {
    // The API server refuses a CRD with a rule that cannot be read.
    let own = schema[KEY].items("").iter().flat_map(CelRule::deserialize);
    rules.extend(own.map(|rule| CelRule {
        path: path.to_owned(),
        ..rule
    }));
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let dot = if path.is_empty() { "" } else { "." };
        collect(property, &format!("{path}{dot}{name}"), rules);
    }
    for inner in [&schema["items"], &schema["additionalProperties"]] {
        if inner.is_object() {
            collect(inner, &format!("{path}[]"), rules);
        }
    }
}
