//! Masks: the values that differ on every run.

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::object::{Fields, unescape};

/// Either a field, or text wherever it stands.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written", !try_from)]
pub enum Mask {
    Field { kind: Option<String>, path: Vec<String> },
    Text(Regex),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Written {
    /// The kind whose field is masked; by default, every kind.
    kind: Option<String>,
    /// A JSON Pointer, in which `*` matches any key or index.
    path: Option<String>,
    /// A regular expression.
    regex: Option<String>,
}

impl Mask {
    /// Lets a CRD's plural or short name stand for its kind, as it does in a step.
    pub fn resolve_kind<'a>(&mut self, mut names: impl Iterator<Item = &'a Value>) {
        let Self::Field { kind: Some(written), .. } = self else { return };
        let is_named = |names: &&Value| {
            let mut all = names.texts("/shortNames").chain([names.text("/plural"), names.text("/singular")]);
            all.any(|name| name.eq_ignore_ascii_case(written))
        };
        if let Some(names) = names.find(is_named) {
            names.kind().clone_into(written);
        }
    }

    pub fn field(kind: Option<&str>, pointer: &str) -> Self {
        let path = pointer
            .strip_suffix('/')
            .filter(|rest| !rest.is_empty())
            .unwrap_or(pointer)
            .split('/')
            .skip(1)
            .map(unescape)
            .collect();
        Self::Field { kind: kind.map(str::to_owned), path }
    }
}

impl TryFrom<Written> for Mask {
    type Error = String;

    fn try_from(Written { kind, path, regex }: Written) -> Result<Self, String> {
        match (path, regex) {
            (Some(path), None) if path.starts_with('/') => Ok(Self::field(kind.as_deref(), &path)),
            (Some(path), None) => {
                Err(format!("a path is a JSON Pointer, such as /{}", path.trim_matches('.').replace('.', "/")))
            }
            (None, Some(regex)) if kind.is_none() => match Regex::new(&regex) {
                Ok(regex) if regex.is_match("") => Err("the regex also matches empty text, and so everywhere".into()),
                result => result.map(Self::Text).map_err(|error| error.to_string()),
            },
            _ => Err("a mask has a `path`, with or without a `kind`, or only a `regex`".into()),
        }
    }
}
