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
    /// With no kinds, in every kind.
    Field {
        kinds: Vec<String>,
        path: Vec<String>,
    },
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
    pub fn field(kind: Option<&str>, pointer: &str) -> Self {
        let path = pointer.split('/').skip(1).map(unescape).collect();
        Self::Field {
            kinds: kind.into_iter().map(str::to_owned).collect(),
            path,
        }
    }

    /// Lets a CRD's plural or short name stand for its kind too, as it does in a step.
    pub fn add_kinds<'a>(&mut self, crds: impl Iterator<Item = &'a Value>) {
        let Self::Field { kinds, .. } = self else {
            return;
        };
        let Some(written) = kinds.first().cloned() else {
            return;
        };
        let is_named = |names: &&Value| {
            let mut all = names
                .texts("/shortNames")
                .chain([names.text("/plural"), names.text("/singular")]);
            all.any(|name| name.eq_ignore_ascii_case(&written))
        };
        kinds.extend(
            crds.map(|crd| &crd["spec"]["names"])
                .filter(is_named)
                .map(|names| names.kind().to_owned()),
        );
    }

    /// The field that it hides in a kind, or in any kind.
    pub fn path_in(&self, kind: Option<&str>) -> Option<&[String]> {
        let Self::Field { kinds, path } = self else {
            return None;
        };
        let applies = |kind: &str| {
            kinds.is_empty() || kinds.iter().any(|wanted| wanted.eq_ignore_ascii_case(kind))
        };
        kind.is_none_or(applies).then_some(path)
    }
}

impl TryFrom<Written> for Mask {
    type Error = String;

    fn try_from(Written { kind, path, regex }: Written) -> Result<Self, String> {
        match (path, regex) {
            (Some(path), None) if path.starts_with('/') => Ok(Self::field(kind.as_deref(), &path)),
            (Some(path), None) => Err(format!(
                "a path is a JSON Pointer, such as /{}",
                path.trim_matches('.').replace('.', "/")
            )),
            (None, Some(regex)) if kind.is_none() => match Regex::new(&regex) {
                Ok(regex) if regex.is_match("") => {
                    Err("the regex also matches empty text, and so everywhere".into())
                }
                result => result.map(Self::Text).map_err(|error| error.to_string()),
            },
            _ => Err("a mask has a `path`, with or without a `kind`, or only a `regex`".into()),
        }
    }
}
