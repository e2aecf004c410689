//! Label selectors: their syntax, what they match and how they print.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A selector as it stands in an object.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must have exactly these values.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Further requirements.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Expression>,
}

/// One entry of `matchExpressions`.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default)]
pub struct Expression {
    /// The label.
    pub key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    pub operator: String,
    /// The operands of `In` and `NotIn`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

/// The first fault in a selector.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum ParseError {
    #[error("{0:?} is not a valid pod selector operator")]
    Operator(String),
    #[error(
        "invalid label key {0:?}: must be {NAME}, with an optional DNS subdomain and '/' before it"
    )]
    Key(String),
    #[error("for 'in', 'notin' operators, values set can't be empty")]
    MissingValues,
    #[error("values set must be empty for exists and does not exist")]
    UnwantedValues,
    #[error("invalid label value: {value:?}: at key: {key:?}: must be empty or {NAME}")]
    Value { key: String, value: String },
}

const NAME: &str =
    "up to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit";

/// A selector whose syntax is right, sorted by key.
#[derive(Debug)]
pub struct Selector<'a>(Vec<Requirement<'a>>);

#[derive(Debug)]
struct Requirement<'a> {
    key: &'a str,
    operator: Operator,
    values: &'a [String],
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equals,
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelSelector {
    /// Checks `matchLabels` by key, then the expressions in order.
    pub fn parse(&self) -> Result<Selector<'_>, ParseError> {
        let labels = self.match_labels.iter().map(|(key, value)| {
            Requirement::new(key, Operator::Equals, std::slice::from_ref(value))
        });
        let expressions = self.match_expressions.iter().map(
            |Expression {
                 key,
                 operator,
                 values,
             }| {
                let operator = match operator.as_str() {
                    "In" => Operator::In,
                    "NotIn" => Operator::NotIn,
                    "Exists" => Operator::Exists,
                    "DoesNotExist" => Operator::DoesNotExist,
                    _ => return Err(ParseError::Operator(operator.clone())),
                };
                Requirement::new(key, operator, values)
            },
        );
        let mut requirements = labels.chain(expressions).collect::<Result<Vec<_>, _>>()?;
        requirements.sort_by_key(|requirement| requirement.key);
        Ok(Selector(requirements))
    }
}

impl<'a> Requirement<'a> {
    fn new(key: &'a str, operator: Operator, values: &'a [String]) -> Result<Self, ParseError> {
        if !is_key(key) {
            return Err(ParseError::Key(key.to_owned()));
        }
        match (operator, values) {
            (Operator::In | Operator::NotIn, []) => return Err(ParseError::MissingValues),
            (Operator::Exists | Operator::DoesNotExist, [_, ..]) => {
                return Err(ParseError::UnwantedValues);
            }
            _ => {}
        }
        match values.iter().find(|value| !is_label_value(value)) {
            Some(value) => Err(ParseError::Value {
                key: key.to_owned(),
                value: value.clone(),
            }),
            None => Ok(Self {
                key,
                operator,
                values,
            }),
        }
    }
}

fn is_word(text: &str, edge: impl Fn(char) -> bool + Copy, inner: &str) -> bool {
    text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || inner.contains(c))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_name(text)
}

fn is_key(text: &str) -> bool {
    let is_dns_label = |part| is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-");
    match text.split_once('/') {
        Some((prefix, name)) => {
            prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_name(name)
        }
        None => is_name(text),
    }
}

impl Selector<'_> {
    /// Whether `labels` meet every requirement.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(
            |Requirement {
                 key,
                 operator,
                 values,
             }| {
                let label = labels.get(*key);
                match operator {
                    Operator::Equals | Operator::In => {
                        label.is_some_and(|label| values.contains(label))
                    }
                    Operator::NotIn => label.is_none_or(|label| !values.contains(label)),
                    Operator::Exists => label.is_some(),
                    Operator::DoesNotExist => label.is_none(),
                }
            },
        )
    }
}

impl fmt::Display for Selector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (
            index,
            Requirement {
                key,
                operator,
                values,
            },
        ) in self.0.iter().enumerate()
        {
            let mut values = values.to_vec();
            values.sort();
            let values = values.join(",");
            f.write_str(if index == 0 { "" } else { "," })?;
            match operator {
                Operator::Equals => write!(f, "{key}={values}"),
                Operator::In => write!(f, "{key} in ({values})"),
                Operator::NotIn => write!(f, "{key} notin ({values})"),
                Operator::Exists => write!(f, "{key}"),
                Operator::DoesNotExist => write!(f, "!{key}"),
            }?;
        }
        Ok(())
    }
}
