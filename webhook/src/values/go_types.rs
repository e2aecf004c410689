//! Finds values that a CRD accepts and its controller's Go types cannot decode.
//!
//! A Go client decodes a whole list at once, so one such object stops it for every tenant. The Go
//! hooks refused these values merely by decoding the object. Views skip most fields, so each kind
//! lists the fields that need this check.

use std::{
    borrow::Cow,
    collections::HashMap,
    fmt::Write,
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use serde_json::value::RawValue;

use super::{duration, quantity};
use crate::admission::{
    json,
    refusal::{FieldError, MOST_ERRORS},
};

/// In a path, this stands for each item of a list and each value of a map.
pub const EACH: &str = "*";

/// A field's path below `spec`, and its type in Go.
pub type GoField = (&'static [&'static str], GoType);

/// A Go type that takes less than its schema does.
#[derive(Clone, Copy, Debug)]
pub enum GoType {
    /// Most API servers do not enforce `format: int32`.
    Int32,
    /// Its schema, too, says `format: int32`.
    Uint32,
    /// `intstr.IntOrString`, whose integer has 32 bits.
    IntOrString,
    /// `resource.Quantity`, whose pattern also admits a fraction in the exponent.
    Quantity,
    /// `metav1.Duration`, whose schema is any string.
    Duration,
}

impl GoType {
    fn decodes(self, value: &RawValue) -> bool {
        match self {
            Self::Int32 => value.get().parse::<i32>().is_ok(),
            Self::Uint32 => value.get().parse::<u32>().is_ok(),
            Self::IntOrString => value.get().starts_with('"') || Self::Int32.decodes(value),
            Self::Quantity => quantity::is_fit_for_go(value),
            Self::Duration => json::string(value).is_some_and(|text| duration::is_valid(&text)),
        }
    }

    fn requirement(self) -> &'static str {
        match self {
            Self::Int32 => "must be an integer between -2147483648 and 2147483647",
            Self::Uint32 => "must be an integer between 0 and 4294967295",
            Self::IntOrString => {
                "must be a string, or an integer between -2147483648 and 2147483647"
            }
            Self::Quantity => quantity::REQUIREMENT,
            Self::Duration => "must be a duration of at most 292 years, such as 90s or 1h30m",
        }
    }
}

/// One step on the way from `spec` to a value.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Step<'a> {
    Key(Cow<'a, str>),
    Index(usize),
}

/// An error for each undecodable value of the object `new` that `old` did not have already.
pub fn errors(
    fields: &[GoField],
    new: Option<&RawValue>,
    old: Option<&RawValue>,
) -> Vec<FieldError> {
    let mut errors = Vec::new();
    for &field in fields {
        // A search for the field's own name is far quicker than a parse, and most often fails.
        let name = field.0.iter().rfind(|step| **step != EACH).unwrap_or(&"");
        let Some(spec) = spec_of(new.filter(|new| new.get().contains(name))) else {
            continue;
        };
        // Nearly every object is sound, so the stored one is read only when this one is not.
        let mut stored = None;
        each_undecodable(spec, field, &mut Vec::new(), &mut |place, value| {
            let stored = stored.get_or_insert_with(|| count_undecodable(old, field));
            match stored.get_mut(&identity(place, value)) {
                Some(count) if *count > 0 => *count -= 1,
                _ if errors.len() < MOST_ERRORS => {
                    errors.push(FieldError::invalid(
                        &path(place),
                        value,
                        field.1.requirement(),
                    ));
                }
                _ => {}
            }
        });
    }
    errors
}

fn spec_of(object: Option<&RawValue>) -> Option<&RawValue> {
    json::field(object?, "spec")
}

/// How often each undecodable value stands in a field, by [`identity`].
fn count_undecodable(object: Option<&RawValue>, field: GoField) -> HashMap<u64, usize> {
    let mut counts = HashMap::new();
    if let Some(spec) = spec_of(object) {
        each_undecodable(spec, field, &mut Vec::new(), &mut |place, value| {
            *counts.entry(identity(place, value)).or_default() += 1;
        });
    }
    counts
}

/// Tells a value by its text and its keys, but not its indices: an item that moves is unchanged.
///
/// It is a keyed hash, so that a great many of them take little memory and none can be forged.
fn identity(place: &[Step], value: &RawValue) -> u64 {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

    let keys: Vec<_> = place
        .iter()
        .filter(|step| matches!(step, Step::Key(_)))
        .collect();
    KEY.hash_one((keys, value.get()))
}

/// Follows the field's path from `value`, which is at `place`, and reports what Go cannot decode.
fn each_undecodable<'a>(
    value: &'a RawValue,
    (path, go_type): GoField,
    place: &mut Vec<Step<'a>>,
    report: &mut dyn FnMut(&[Step], &RawValue),
) {
    let Some((&next, rest)) = path.split_first() else {
        if !json::is_null(value) && !go_type.decodes(value) {
            report(place, value);
        }
        return;
    };
    let mut descend = |step, child| {
        place.push(step);
        each_undecodable(child, (rest, go_type), place, report);
        place.pop();
    };
    if next == EACH {
        json::fields(value).for_each(|(key, child)| descend(Step::Key(key), child));
        json::items(value)
            .enumerate()
            .for_each(|(index, item)| descend(Step::Index(index), item));
    } else if let Some(child) = json::field(value, next) {
        descend(Step::Key(next.into()), child);
    }
}

fn path(place: &[Step]) -> String {
    let mut path = "spec".to_owned();
    for step in place {
        let written = match step {
            Step::Key(key) => write!(path, ".{key}"),
            Step::Index(index) => write!(path, "[{index}]"),
        };
        written.expect("a String takes any text");
    }
    path
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json, value::to_raw_value};

    use super::*;

    const FIELDS: &[GoField] = &[
        (&["ports", EACH], GoType::IntOrString),
        (&["limits", EACH], GoType::Quantity),
    ];

    /// The refused fields, each with its quoted value.
    fn refused(new: &Value, old: &Value) -> Vec<String> {
        let [new, old] = [new, old].map(|spec| to_raw_value(&json!({"spec": spec})).unwrap());
        let errors = errors(FIELDS, Some(&new), Some(&old));
        let texts = errors.iter().map(ToString::to_string);
        texts
            .map(|text| text.split(": must").next().unwrap().to_owned())
            .collect()
    }

    #[test]
    fn names_the_field_and_quotes_the_value() {
        let ports = json!([2_147_483_647, "3000000000", null, 2_147_483_648_u32]);
        let spec = json!({"ports": ports, "limits": {"cpu": 1, "gpu": "1e1.5"}});
        assert_eq!(
            refused(&spec, &Value::Null),
            [
                "spec.ports[3]: Invalid value: 2147483648",
                r#"spec.limits.gpu: Invalid value: "1e1.5""#
            ]
        );
    }

    #[test]
    fn accepts_a_stored_value_that_moves_but_no_copy_of_it() {
        let large = 3_000_000_000_u32;
        let old = json!({"ports": [large], "limits": {"cpu": "x"}});
        let moved = json!({"ports": [80, large], "limits": {"cpu": "x"}});
        assert_eq!(refused(&moved, &old), [""; 0]);
        let copied = json!({"ports": [large, large], "limits": {"memory": "x"}});
        assert_eq!(refused(&copied, &old).len(), 2);
    }

    #[test]
    fn stops_at_a_hundred_errors() {
        let spec = json!({"ports": vec![1.5; 1000]});
        assert_eq!(refused(&spec, &Value::Null).len(), MOST_ERRORS);
    }
}
