//! Reads the typed view of an object out of its JSON.

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_path_to_error::Segment;

/// A field whose value has the wrong type. The API server cannot read such an object either.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Malformed {
    /// The keys and indexes that lead to the field.
    pub path: Vec<String>,
    pub message: String,
}

/// Reads the fields that `T` names, and copies nothing else.
pub fn read<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Malformed> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().iter().map(|segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        });
        Malformed {
            path: path.collect(),
            message: error.inner().to_string(),
        }
    })
}

/// Reads `null` as Go does: as if the key were absent. Generated manifests are full of them.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
