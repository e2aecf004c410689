//! JSON Pointers.

use jsonptr::Token;

/// A key as one segment of a pointer.
pub fn escape(key: &str) -> String {
    Token::new(key).encoded().to_owned()
}

/// The key that a segment of a pointer stands for. A stray `~` stands for itself.
pub fn unescape(segment: &str) -> String {
    match Token::from_encoded(segment) {
        Ok(token) => token.decoded().into_owned(),
        Err(_) => segment.to_owned(),
    }
}

/// The keys and indexes that a pointer passes through.
pub fn keys(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(unescape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_survives_escaping() {
        for key in ["a/b", "~1", "~", "", "é/~0"] {
            assert_eq!(keys(&format!("/x/{}", escape(key))), ["x", key]);
        }
    }
}
