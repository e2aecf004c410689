//! Error chains as text.

/// An error and its causes, on one line.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        // Some libraries already quote their source.
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

#[cfg(test)]
mod tests {
    use std::io;

    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Outer(&'static str, #[source] io::Error);

    #[test]
    fn names_each_cause_once() {
        for text in ["cannot read", "cannot read: no disk"] {
            let error = Outer(text, io::Error::other("no disk"));
            assert_eq!(super::causes(&error), "cannot read: no disk");
        }
    }
}
