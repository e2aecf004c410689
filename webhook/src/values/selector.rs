//! Label selectors: their syntax, what they match and how they print.

use std::{borrow::Cow, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admission::lazy::{ShortLabels, ShortList};

const NAME_RULE: &str =
    "up to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit";

/// A selector as it stands in an object.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    /// Requirements with an operator.
    #[serde(skip_serializing_if = "ShortList::is_empty")]
    pub match_expressions: ShortList<Expression>,
    /// Labels that must have exactly these values.
    #[serde(skip_serializing_if = "ShortLabels::is_empty")]
    pub match_labels: ShortLabels,
}

/// One entry of `matchExpressions`.
#[derive(Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default)]
pub struct Expression {
    key: String,
    operator: String,
    #[serde(skip_serializing_if = "ShortList::is_empty")]
    values: ShortList<String>,
}

/// The first fault in a selector.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum ParseError {
    #[error("{0:?} is not a valid pod selector operator")]
    Operator(String),
    #[error(
        "invalid label key {0:?}: must be {NAME_RULE}, \
         with an optional DNS subdomain and '/' before it"
    )]
    Key(String),
    #[error("for 'in', 'notin' operators, values set can't be empty")]
    MissingValues,
    #[error("values set must be empty for exists and does not exist")]
    UnwantedValues,
    #[error("invalid label value: {value:?}: at key: {key:?}: must be empty or {NAME_RULE}")]
    Value { key: String, value: String },
}

/// A selector whose syntax is right, with its requirements sorted by key.
#[derive(Debug)]
pub struct Selector<'a>(Vec<Requirement<'a>>);

#[derive(Debug)]
struct Requirement<'a> {
    key: Cow<'a, str>,
    test: Test<'a>,
}

/// What a requirement asks of its label.
#[derive(Debug)]
enum Test<'a> {
    Equals(Cow<'a, str>),
    In(ShortList<String>),
    NotIn(ShortList<String>),
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    /// Whether it has no requirement, and so matches everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Checks `matchLabels` by key, and then the expressions in their order.
    pub fn parse(&self) -> Result<Selector<'_>, ParseError> {
        let mut requirements = Vec::new();
        for (key, value) in self.match_labels.sorted() {
            check_key(&key)?;
            check_value(&key, &value)?;
            let test = Test::Equals(value);
            requirements.push(Requirement { key, test });
        }
        for expression in self.match_expressions.items() {
            requirements.push(expression.parse()?);
        }
        requirements.sort_by(|first, second| first.key.cmp(&second.key));
        Ok(Selector(requirements))
    }
}

impl Expression {
    /// Looks for faults in Go's order: the operator, the key, the number of values, each value.
    fn parse(self) -> Result<Requirement<'static>, ParseError> {
        let Self {
            key,
            operator,
            values,
        } = self;
        let has_values = !values.is_empty();
        let test = match operator.as_str() {
            "In" => Test::In(values),
            "NotIn" => Test::NotIn(values),
            "Exists" => Test::Exists,
            "DoesNotExist" => Test::DoesNotExist,
            _ => return Err(ParseError::Operator(operator)),
        };
        check_key(&key)?;
        match &test {
            Test::In(_) | Test::NotIn(_) if !has_values => return Err(ParseError::MissingValues),
            Test::In(values) | Test::NotIn(values) => {
                values
                    .items()
                    .try_for_each(|value| check_value(&key, &value))?;
            }
            _ if has_values => return Err(ParseError::UnwantedValues),
            _ => {}
        }
        let key = key.into();
        Ok(Requirement { key, test })
    }
}

fn check_key(key: &str) -> Result<(), ParseError> {
    let is_valid = match key.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_name(name),
        None => is_name(key),
    };
    if !is_valid {
        return Err(ParseError::Key(key.to_owned()));
    }
    Ok(())
}

fn check_value(key: &str, value: &str) -> Result<(), ParseError> {
    if !is_label_value(value) {
        return Err(ParseError::Value {
            key: key.to_owned(),
            value: value.to_owned(),
        });
    }
    Ok(())
}

/// Whether the API server accepts `text` as a label's value.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_name(text)
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, "-_.")
}

fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(|letter: char| letter.is_ascii_uppercase())
        && text.split('.').all(|label| is_word(label, "-"))
}

/// Whether `text` is letters and digits, with `inner_marks` allowed between them.
fn is_word(text: &str, inner_marks: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && text.ends_with(|letter: char| letter.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || inner_marks.contains(letter))
}

impl Selector<'_> {
    /// Whether `labels` meet every requirement.
    pub fn matches(&self, labels: &ShortLabels) -> bool {
        let labels = labels.sorted();
        self.0.iter().all(|requirement| {
            let label = labels.get(&requirement.key).map(AsRef::as_ref);
            requirement.test.passes(label)
        })
    }
}

impl Test<'_> {
    fn passes(&self, label: Option<&str>) -> bool {
        match self {
            Self::Equals(value) => label == Some(value),
            Self::In(values) => values.items().any(|value| label == Some(&value)),
            Self::NotIn(values) => !values.items().any(|value| label == Some(&value)),
            Self::Exists => label.is_some(),
            Self::DoesNotExist => label.is_none(),
        }
    }
}

impl fmt::Display for Selector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Requirement { key, test }) in self.0.iter().enumerate() {
            if index > 0 {
                f.write_str(",")?;
            }
            match test {
                Test::Equals(value) => write!(f, "{key}={value}")?,
                Test::In(values) => write!(f, "{key} in ({})", sorted(values))?,
                Test::NotIn(values) => write!(f, "{key} notin ({})", sorted(values))?,
                Test::Exists => write!(f, "{key}")?,
                Test::DoesNotExist => write!(f, "!{key}")?,
            }
        }
        Ok(())
    }
}

fn sorted(values: &ShortList<String>) -> String {
    let mut values: Vec<_> = values.items().collect();
    values.sort();
    values.join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn print(selector: &Value) -> Result<String, ParseError> {
        let selector: LabelSelector = serde_json::from_str(&selector.to_string()).unwrap();
        selector.parse().map(|selector| selector.to_string())
    }

    #[test]
    fn prints_sorted_by_key_and_value() {
        let expressions = json!([
            {"key": "c", "operator": "NotIn", "values": ["y", "x"]},
            {"key": "a", "operator": "DoesNotExist"},
        ]);
        let selector = json!({"matchLabels": {"b": ""}, "matchExpressions": expressions});
        assert_eq!(print(&selector).unwrap(), "!a,b=,c notin (x,y)");
    }

    #[test]
    fn a_keys_prefix_is_a_lower_case_subdomain() {
        assert!(print(&json!({"matchLabels": {"a-b.c/Name_1": "x"}})).is_ok());
        for key in ["A.c/name", "a..c/name", "a_b/name", "/name", "a/b/c"] {
            let refused = print(&json!({"matchLabels": {key: "x"}}));
            assert_eq!(refused, Err(ParseError::Key(key.to_owned())));
        }
    }
}
