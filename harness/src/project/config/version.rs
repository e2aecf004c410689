//! A Kubernetes version, as users name it.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// The oldest release that the harness has run on. It needs match conditions and aggregated
/// discovery, and this one has both by default.
const OLDEST_MINOR: u32 = 29;
const DEFAULT_MINOR: u32 = 34;

/// Such as "1.34", or "1.34.3" to insist on a patch release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(inline, extend("type" = ["string", "number"]))]
pub struct Version {
    pub minor: u32,
    /// Without one, any patch release of the minor will do.
    pub patch: Option<u32>,
}

impl Default for Version {
    fn default() -> Self {
        Self {
            minor: DEFAULT_MINOR,
            patch: None,
        }
    }
}

impl Version {
    /// Whether a full version, such as `v1.34.1+k3s1`, is this one.
    pub fn accepts(self, full: &str) -> bool {
        let release = full.split(['+', '-']).next().unwrap_or_default();
        let Ok(found) = release.parse::<Self>() else {
            return false;
        };
        found.minor == self.minor && (self.patch.is_none() || self.patch == found.patch)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.trim().trim_start_matches('v').split('.');
        let numbers: Result<Vec<u32>, _> = parts.map(str::parse).collect();
        let (minor, patch) = match numbers.as_deref() {
            Ok(&[1, minor @ OLDEST_MINOR..=u32::MAX]) => (minor, None),
            Ok(&[1, minor @ OLDEST_MINOR..=u32::MAX, patch]) => (minor, Some(patch)),
            _ => {
                return Err(format!(
                    "{text:?} is not a Kubernetes version from 1.{OLDEST_MINOR} on, \
                     such as \"1.{DEFAULT_MINOR}\""
                ));
            }
        };
        Ok(Self { minor, patch })
    }
}

impl TryFrom<Value> for Version {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if let Some(text) = value.as_str() {
            return text.parse();
        }
        match value.as_f64() {
            // Without quotes, 1.30 arrives as 1.3.
            Some(number) => format!("{number:.2}").parse(),
            None => value.to_string().parse(),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.patch {
            Some(patch) => write!(f, "1.{}.{patch}", self.minor),
            None => write!(f, "1.{}", self.minor),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_may_be_text_or_a_number() {
        for (written, read) in [(json!(1.3), "1.30"), (json!("v1.34.3"), "1.34.3")] {
            assert_eq!(Version::try_from(written).unwrap().to_string(), read);
        }
        for written in [json!(1.28), json!("1.34.1.2"), json!("latest"), json!(true)] {
            assert!(Version::try_from(written).is_err());
        }
    }

    #[test]
    fn only_a_patch_version_insists_on_its_patch() {
        let [minor, patch] = ["1.34", "1.34.3"].map(|text| text.parse::<Version>().unwrap());
        assert!(minor.accepts("v1.34.1+k3s1"));
        assert!(!minor.accepts("v1.33.1"));
        assert!(!patch.accepts("v1.34.1+k3s1"));
    }
}
