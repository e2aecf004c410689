//! Masks: the values that differ on every run, or that no report may show.

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::k8s::{object::Fields, pointer};

/// Either a field, or text wherever it stands.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenMask")]
#[schemars(with = "WrittenMask", !try_from)]
pub enum Mask {
    Field {
        /// The kind as it was written, and then what that stands for. With none, every kind.
        kinds: Vec<String>,
        /// The keys that lead to the field, of which `*` matches any.
        path: Vec<String>,
    },
    Text(Regex),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct WrittenMask {
    /// The kind whose field is masked; by default, every kind.
    kind: Option<String>,
    /// A JSON Pointer, in which `*` matches any key or index.
    path: Option<String>,
    /// A regular expression.
    regex: Option<String>,
}

impl Mask {
    /// Masks the field at a JSON Pointer, in one kind or in all.
    pub fn field(kind: Option<&str>, pointer: &str) -> Self {
        Self::Field {
            kinds: Vec::from_iter(kind.map(str::to_owned)),
            path: pointer::keys(pointer),
        }
    }

    /// Does the same for a path that a user wrote. One that is no pointer would mask nothing.
    pub fn checked_field(kind: Option<&str>, path: &str) -> Result<Self, String> {
        if !path.starts_with('/') {
            let meant = path.trim_matches('.').replace('.', "/");
            return Err(format!("a path is a JSON Pointer, such as /{meant}"));
        }
        Ok(Self::field(kind, path))
    }

    /// Masks whatever a regular expression matches.
    pub fn checked_text(pattern: &str) -> Result<Self, String> {
        let regex = Regex::new(pattern).map_err(|error| error.to_string())?;
        if regex.is_match("") {
            return Err("the regex also matches empty text, and so everywhere".into());
        }
        Ok(Self::Text(regex))
    }

    /// Lets a CRD's plural or short name stand for its kind too, as it does in a step.
    pub fn add_kinds<'a>(&mut self, crds: impl Iterator<Item = &'a Value>) {
        let Self::Field { kinds, .. } = self else {
            return;
        };
        let Some(written) = kinds.first().cloned() else {
            return;
        };
        for names in crds.map(|crd| &crd["spec"]["names"]) {
            let long_names = [names.text("/plural"), names.text("/singular")];
            let mut all_names = names.texts("/shortNames").chain(long_names);
            if all_names.any(|name| name.eq_ignore_ascii_case(&written)) {
                kinds.push(names.kind().to_owned());
            }
        }
    }

    /// The field that it hides in a kind, or in any kind.
    pub fn path_in(&self, kind: Option<&str>) -> Option<&[String]> {
        let Self::Field { kinds, path } = self else {
            return None;
        };
        let applies = match kind {
            Some(kind) if !kinds.is_empty() => {
                kinds.iter().any(|own| own.eq_ignore_ascii_case(kind))
            }
            _ => true,
        };
        applies.then_some(path)
    }
}

impl TryFrom<WrittenMask> for Mask {
    type Error = String;

    fn try_from(WrittenMask { kind, path, regex }: WrittenMask) -> Result<Self, String> {
        match (kind, path, regex) {
            (kind, Some(path), None) => Self::checked_field(kind.as_deref(), &path),
            (None, None, Some(regex)) => Self::checked_text(&regex),
            _ => Err("a mask has a `path`, with or without a `kind`, or only a `regex`".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_short_name_stands_for_its_kind_alone() {
        let crd = json!({"spec": {"names": {"kind": "Gadget", "shortNames": ["gd"]}}});
        let mut mask = Mask::field(Some("GD"), "/spec/a~1b");
        mask.add_kinds([&crd].into_iter());
        assert_eq!(mask.path_in(Some("Gadget")).unwrap(), ["spec", "a/b"]);
        assert_eq!(mask.path_in(Some("Pod")), None);
    }

    #[test]
    fn a_mask_that_would_hide_nothing_or_everything_is_refused() {
        for written in [
            json!({"path": "spec.key"}),
            json!({"regex": "a*"}),
            json!({"kind": "Pod"}),
        ] {
            assert!(Mask::deserialize(&written).is_err(), "{written}");
        }
    }
}
