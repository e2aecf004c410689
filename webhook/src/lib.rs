//! One admission webhook server for five resource kinds.
//!
//! Each kind's rules are pure functions in [`kinds`]. Lookups, address claims and HTTP stay outside them.

mod addresses;
mod admission;
mod cluster;
pub mod kinds;
pub mod manifests;
pub mod server;
pub mod values;

/// An error and its causes on one line.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = error.to_string();
    for cause in
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string)
    {
        // Some libraries already quote their source.
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}
