//! The API server's answer, with its status and warnings intact.

use http::{header, response::Parts};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Error;
use crate::k8s::object::{self, Fields};

#[derive(Clone, Debug)]
pub struct Reply {
    /// The title of the request that it answers.
    request: String,
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    pub(super) fn new(request: String, head: &Parts, body: &[u8]) -> Self {
        // Health checks and unknown paths answer in plain text.
        let body = serde_json::from_slice(body)
            .unwrap_or_else(|_| json!({"message": String::from_utf8_lossy(body).trim()}));
        let warnings = head.headers.get_all(header::WARNING).iter();
        Self {
            request,
            code: head.status.as_u16(),
            body,
            warnings: warnings.map(|line| warning_text(line.as_bytes())).collect(),
        }
    }

    pub fn is_ok(&self) -> bool {
        self.code < 300
    }

    /// The message of a refusal.
    pub fn message(&self) -> &str {
        self.body.text("/message")
    }

    /// The body, unless the request was refused.
    pub fn ok(self) -> Result<Value, Error> {
        if self.is_ok() {
            return Ok(self.body);
        }
        Err(Error::Refused {
            message: self.message().to_owned(),
            request: self.request,
            code: self.code,
        })
    }

    /// The body as a type, unless the request was refused.
    pub fn read<T: DeserializeOwned>(self) -> Result<T, Error> {
        let request = self.request.clone();
        serde_json::from_value(self.ok()?).map_err(|error| Error::Read(request, error))
    }

    /// The objects of a list, unless the request was refused.
    pub fn objects(self) -> Result<Vec<Value>, Error> {
        self.ok().map(object::list_items)
    }

    /// Like [`Self::ok`], but a refusal with one of `codes` is expected, and gives None.
    pub fn unless(self, codes: &[u16]) -> Result<Option<Value>, Error> {
        if codes.contains(&self.code) {
            return Ok(None);
        }
        self.ok().map(Some)
    }
}

/// The text of `299 - "text"`, in which a backslash escapes a quote or a backslash.
fn warning_text(header: &[u8]) -> String {
    let header = String::from_utf8_lossy(header);
    let quoted = header
        .split_once('"')
        .and_then(|(_, rest)| rest.strip_suffix('"'))
        .unwrap_or(&header);
    let parts: Vec<_> = quoted
        .split(r"\\")
        .map(|part| part.replace("\\\"", "\""))
        .collect();
    parts.join("\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_loses_its_quotes_and_escapes() {
        let text = warning_text(br#"299 - "say \"a\\\" twice""#);
        assert_eq!(text, r#"say "a\" twice"#);
    }
}
