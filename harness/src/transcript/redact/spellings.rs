//! The forms in which a secret may turn up again.

use std::{fmt::Write, sync::LazyLock};

use base64::{Engine, engine::general_purpose::STANDARD};
use regex::Regex;
use serde_json::Value;

/// What the names of credentials have in them.
const CREDENTIAL_NAME: &str = "(?i:pass|pwd|secret|token|key|auth|credential)";

static NAMES_CREDENTIAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(CREDENTIAL_NAME).expect("a literal pattern"));
/// Finds the value of `password=x` or `token: "x"`, and the password of a URL.
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#"(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'&;,]+))"#;
    let assigned = format!(r"{CREDENTIAL_NAME}[A-Za-z0-9_.-]*[ \t]*[:=][ \t]*{value}");
    Regex::new(&format!(r"{assigned}|://[^/\s:@]*:([^/\s]+)@")).expect("a literal pattern")
});

/// The text as it is, and as common languages quote it.
pub fn quotings(text: &str) -> Vec<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if text.chars().all(is_plain) {
        return vec![text.to_owned()];
    }
    let json = json_escaped(text);
    let go = with_unicode_escapes(&json, |c| "<>&".contains(c));
    let mut forms = vec![
        text.to_owned(),
        text.escape_debug().to_string().replace("\\'", "'"),
        with_unicode_escapes(&json, |c| !c.is_ascii()),
        // Python's `repr` puts single quotes around a text.
        json.replace("\\\"", "\"").replace('\'', "\\'"),
        // A log quotes a body, and the API server a patched object that it cannot decode.
        json_escaped(&json),
        json_escaped(&go),
        form_urlencoded::byte_serialize(text.as_bytes()).collect(),
        go,
        json,
    ];
    forms.sort();
    forms.dedup();
    forms
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn with_unicode_escapes(text: &str, is_escaped: fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if !is_escaped(c) {
            escaped.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            write!(escaped, "\\u{unit:04x}").expect("a string takes any text");
        }
    }
    escaped
}

/// The text that some base64 stands for.
pub fn decoded(text: &str) -> Option<String> {
    String::from_utf8(STANDARD.decode(text).ok()?).ok()
}

/// The credentials inside a document, such as a `.dockerconfigjson` or a database's URL, each of
/// which a hook may quote alone. Its other words are left out, since they would mask innocent text.
pub fn credentials(document: &str) -> Vec<String> {
    let mut found = Vec::new();
    match serde_json::from_str(document) {
        Ok(json @ (Value::Object(_) | Value::Array(_))) => collect_json(&json, "", &mut found),
        _ => collect_text(document, &mut found),
    }
    found
}

fn collect_text(text: &str, found: &mut Vec<String>) {
    // Compiling the pattern is dear, and most secrets are single words.
    if !text.trim_end_matches('=').contains([':', '=']) {
        return;
    }
    for captures in CREDENTIAL.captures_iter(text) {
        let values = captures.iter().skip(1).flatten();
        found.extend(values.map(|value| value.as_str().to_owned()));
    }
}

fn collect_json(value: &Value, key: &str, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                collect_json(field, key, found);
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_json(item, key, found);
            }
        }
        Value::String(text) if NAMES_CREDENTIAL.is_match(key) => {
            found.push(text.clone());
            // Docker's `auth` is `user:password` in base64.
            let pair = decoded(text).unwrap_or_default();
            if let Some((_, password)) = pair.split_once(':') {
                found.extend([password.to_owned(), pair.clone()]);
            }
        }
        Value::String(text) => collect_text(text, found),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_credentials_of_a_document_and_no_other_word() {
        let docker = r#"{"auths":{"r.example.com":{"auth":"Y2k6cHctb25l","email":"a@b.example"}}}"#;
        assert_eq!(credentials(docker), ["Y2k6cHctb25l", "pw-one", "ci:pw-one"]);
        let settings = "host: database\nDB_PASSWORD=two\napiToken: \"th ree\"\nurl: x://u:four@h/";
        assert_eq!(credentials(settings), ["two", "th ree", "four"]);
    }
}
