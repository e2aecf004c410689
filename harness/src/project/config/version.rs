//! A Kubernetes version, as users name it.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// The oldest release with match conditions and aggregated discovery on by default that the harness has run on.
const OLDEST_MINOR: u32 = 29;

/// Such as "1.34", or "1.34.3" to insist on a patch release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(inline, extend("type" = ["string", "number"]))]
pub struct Version {
    pub minor: u32,
    pub patch: Option<u32>,
}

impl Default for Version {
    fn default() -> Self {
        Self {
            minor: 34,
            patch: None,
        }
    }
}

impl Version {
    /// Whether a full version, such as `v1.34.1+k3s1`, is this one.
    pub fn accepts(self, full: &str) -> bool {
        let found = full
            .split(['+', '-'])
            .next()
            .unwrap_or_default()
            .parse::<Self>();
        found.is_ok_and(|found| {
            found.minor == self.minor && (self.patch.is_none() || self.patch == found.patch)
        })
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Result<Vec<u32>, _> = text
            .trim()
            .trim_start_matches('v')
            .split('.')
            .map(str::parse)
            .collect();
        match numbers.as_deref() {
            Ok([1, minor, patch @ ..]) if patch.len() <= 1 && *minor >= OLDEST_MINOR => Ok(Self {
                minor: *minor,
                patch: patch.first().copied(),
            }),
            _ => Err(format!(
                "{text:?} is not a Kubernetes version from 1.{OLDEST_MINOR} on, such as \"1.34\""
            )),
        }
    }
}

impl TryFrom<Value> for Version {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match (value.as_str(), value.as_f64()) {
            (Some(text), _) => text.parse(),
            // Without quotes, 1.30 arrives as 1.3.
            (_, Some(number)) => format!("{number:.2}").parse(),
            _ => value.to_string().parse(),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}
