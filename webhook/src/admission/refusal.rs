//! Refusals as data, in the shape of a Kubernetes `Status`.
//!
//! Refusals quote what tenants wrote, so their texts and their number of causes are bounded.

use std::fmt;

use serde::Serialize;

use super::resource::Resource;

/// A rule that can find an error in each item of a list stops at this many.
pub const MOST_ERRORS: usize = 100;
/// The bytes of one quoted value, name or detail.
const LONGEST_QUOTE: usize = 4096;
/// The bytes of a whole message.
const LONGEST_MESSAGE: usize = 32 << 10;

/// Why a request is not allowed.
#[derive(Debug, Serialize)]
#[serde(tag = "status", rename = "Failure")]
pub struct Refusal {
    /// The HTTP status that the client gets.
    pub code: u16,
    reason: &'static str,
    /// What the user reads. Clients match on it, so the texts are those of the Go originals.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Box<Details>>,
}

#[derive(Debug, Serialize)]
struct Details {
    name: String,
    group: &'static str,
    kind: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<FieldError>,
}

impl Refusal {
    fn new(code: u16, reason: &'static str, message: impl fmt::Display) -> Self {
        Self {
            code,
            reason,
            message: clip(message, LONGEST_MESSAGE),
            details: None,
        }
    }

    fn about(mut self, resource: &Resource, name: &str, causes: Vec<FieldError>) -> Self {
        self.details = Some(Box::new(Details {
            name: clip(name, LONGEST_QUOTE),
            group: resource.group,
            kind: resource.kind,
            causes,
        }));
        self
    }

    /// What a Go hook's plain error becomes.
    pub fn forbidden(message: impl fmt::Display) -> Self {
        Self::new(403, "Forbidden", message)
    }

    /// Refuses a review that cannot be read.
    pub fn bad_request(message: impl fmt::Display) -> Self {
        Self::new(400, "BadRequest", message)
    }

    /// Refuses an object that refers to a missing one.
    pub fn not_found(resource: &Resource, name: &str) -> Self {
        let message = format!("{}.{} {name:?} not found", resource.kind, resource.group);
        Self::new(404, "NotFound", message).about(resource, name, Vec::new())
    }

    /// Refuses a create of a name that is taken, in the API server's own words.
    pub fn already_exists(resource: &Resource, name: &str) -> Self {
        let message = format!(
            "{}.{} {name:?} already exists",
            resource.plural, resource.group
        );
        Self::new(409, "AlreadyExists", message).about(resource, name, Vec::new())
    }

    /// Refuses as Invalid, unless there are no errors.
    pub fn unless_valid(
        resource: &Resource,
        name: &str,
        errors: Vec<FieldError>,
    ) -> Result<(), Self> {
        let texts: Vec<_> = errors.iter().map(ToString::to_string).collect();
        let list = match texts.as_slice() {
            [] => return Ok(()),
            [one] => one.clone(),
            several => format!("[{}]", several.join(", ")),
        };
        let message = format!(
            "{}.{} {name:?} is invalid: {list}",
            resource.kind, resource.group
        );
        Err(Self::new(422, "Invalid", message).about(resource, name, errors))
    }
}

/// What is wrong with one field.
#[derive(Debug, Serialize)]
pub struct FieldError {
    reason: &'static str,
    message: String,
    field: String,
}

impl FieldError {
    fn new(field: &str, reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            field: clip(field, LONGEST_QUOTE),
        }
    }

    /// The field's value is not allowed. It is quoted as JSON, and an absent one as Go's `"null"`.
    ///
    /// A struct prints its fields in their order of declaration, so declare them alphabetically.
    pub fn invalid(field: &str, value: impl Serialize, detail: impl fmt::Display) -> Self {
        let json = serde_json::to_string(&value).expect("a view has only string keys");
        let quoted = if json == "null" { "\"null\"" } else { &json };
        let message = format!(
            "Invalid value: {}: {}",
            clip(quoted, LONGEST_QUOTE),
            clip(detail, LONGEST_QUOTE)
        );
        Self::new(field, "FieldValueInvalid", message)
    }

    /// The field must be set.
    pub fn required(field: &str, detail: &str) -> Self {
        Self::new(
            field,
            "FieldValueRequired",
            format!("Required value: {detail}"),
        )
    }

    /// Go's class for what is no fault of the field's value.
    pub fn internal(field: &str, detail: &str) -> Self {
        Self::new(field, "InternalError", format!("Internal error: {detail}"))
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// The first `most` bytes of a text, with dots if there were more.
fn clip(text: impl fmt::Display, most: usize) -> String {
    let text = text.to_string();
    if text.len() <= most {
        return text;
    }
    format!("{}...", &text[..text.floor_char_boundary(most)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_an_absent_value_as_go_does() {
        let error = FieldError::invalid("spec.a", None::<u8>, "why");
        assert_eq!(error.to_string(), r#"spec.a: Invalid value: "null": why"#);
    }

    #[test]
    fn clips_a_long_value_between_letters_and_keeps_the_detail() {
        let text = FieldError::invalid("spec.a", "é".repeat(1 << 20), "why").to_string();
        assert!(text.len() < 2 * LONGEST_QUOTE);
        assert!(text.ends_with("é...: why"));
    }
}
