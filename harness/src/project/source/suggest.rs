//! Finds the word that someone meant.

/// A longer list of choices would bury the message.
const MOST_LISTED: usize = 32;

/// The known word that `written` is most likely a slip for. Up to a third of it may be wrong.
pub fn nearest<S: AsRef<str>>(written: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    let written = written.to_lowercase();
    let most_edits = written.chars().count().div_ceil(3);
    known
        .into_iter()
        .map(|word| {
            (
                strsim::osa_distance(&written, &word.as_ref().to_lowercase()),
                word,
            )
        })
        .filter(|(edits, _)| *edits <= most_edits)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, word)| word)
}

/// The help for an unknown word: the nearest known one, or else all of them if they are few.
pub fn suggestion<S: AsRef<str>>(
    written: &str,
    known: impl IntoIterator<Item = S>,
) -> Option<String> {
    let known: Vec<S> = known.into_iter().collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    if let Some(word) = nearest(written, &known) {
        return Some(format!("did you mean `{word}`?"));
    }
    if known.is_empty() || known.len() > MOST_LISTED {
        return None;
    }
    Some(format!("use one of: {}", known.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_gets_the_word_and_a_stranger_the_list() {
        let known = ["create", "dryRun"];
        assert_eq!(
            suggestion("DRYRUN", known).unwrap(),
            "did you mean `dryRun`?"
        );
        assert_eq!(
            suggestion("craete", known).unwrap(),
            "did you mean `create`?"
        );
        assert_eq!(
            suggestion("list", known).unwrap(),
            "use one of: create, dryRun"
        );
        assert_eq!(suggestion("list", ["create"; 33]), None);
    }
}
