//! Refusals as data, in the shape of a Kubernetes `Status`.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::kinds::Resource;

#[derive(Debug, Serialize)]
#[serde(tag = "status", rename = "Failure")]
pub struct Refusal {
    pub code: u16,
    pub reason: &'static str,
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
    pub fn forbidden(message: impl fmt::Display) -> Self {
        Self {
            code: 403,
            reason: "Forbidden",
            message: message.to_string(),
            details: None,
        }
    }

    pub fn bad_request(message: String) -> Self {
        Self {
            code: 400,
            reason: "BadRequest",
            message,
            details: None,
        }
    }

    pub fn not_found(resource: &Resource, name: &str) -> Self {
        let message = format!("{}.{} {name:?} not found", resource.kind, resource.group);
        Self {
            code: 404,
            reason: "NotFound",
            message,
            details: Some(Details::of(resource, name, Vec::new()).into()),
        }
    }

    pub fn already_exists(resource: &Resource, name: &str) -> Self {
        let message = format!(
            "{}.{} {name:?} already exists",
            resource.plural, resource.group
        );
        Self {
            code: 409,
            reason: "AlreadyExists",
            message,
            details: Some(Details::of(resource, name, Vec::new()).into()),
        }
    }

    /// Refuses as Invalid, unless there are no errors.
    pub fn unless_valid(
        resource: &Resource,
        name: &str,
        errors: Vec<FieldError>,
    ) -> Result<(), Self> {
        let list = match errors.as_slice() {
            [] => return Ok(()),
            [one] => one.to_string(),
            many => format!(
                "[{}]",
                many.iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        };
        let message = format!(
            "{}.{} {name:?} is invalid: {list}",
            resource.kind, resource.group
        );
        Err(Self {
            code: 422,
            reason: "Invalid",
            message,
            details: Some(Details::of(resource, name, errors).into()),
        })
    }
}

impl Details {
    fn of(resource: &Resource, name: &str, causes: Vec<FieldError>) -> Self {
        Self {
            name: name.to_owned(),
            group: resource.group,
            kind: resource.kind,
            causes,
        }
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
    pub fn invalid(
        field: impl Into<String>,
        value: impl Serialize,
        detail: impl fmt::Display,
    ) -> Self {
        let value = match serde_json::to_value(value).unwrap_or_default() {
            Value::Null => Value::from("null"),
            value => value,
        };
        Self {
            reason: "FieldValueInvalid",
            message: format!("Invalid value: {value}: {detail}"),
            field: field.into(),
        }
    }

    pub fn required(field: &str, detail: &str) -> Self {
        Self {
            reason: "FieldValueRequired",
            message: format!("Required value: {detail}"),
            field: field.into(),
        }
    }

    pub fn internal(field: &str, detail: &str) -> Self {
        Self {
            reason: "InternalError",
            message: format!("Internal error: {detail}"),
            field: field.into(),
        }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}
