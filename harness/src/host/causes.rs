//! Error chains as text.

/// An error and its causes, on one line.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let sources =
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    // Some libraries already quote their source.
    sources.fold(error.to_string(), |line, cause| {
        if line.contains(&cause) {
            line
        } else {
            format!("{line}: {cause}")
        }
    })
}
