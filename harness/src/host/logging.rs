//! The harness' own log, which is off unless `ADMITKIT_LOG` asks for it.

use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

/// Holds a level such as `debug`, or filters such as `admitkit::cluster=trace,kube=debug`.
const VARIABLE: &str = "ADMITKIT_LOG";

/// Sends the log to standard error if the variable is set. It may be called any number of times.
pub fn init() {
    let setting = std::env::var(VARIABLE).unwrap_or_default();
    if setting.is_empty() {
        return;
    }
    let filter = match parse_filter(&setting) {
        Ok(filter) => filter,
        Err(error) => {
            eprintln!("warning: {VARIABLE} is ignored: {error}");
            return;
        }
    };
    let output = fmt::layer()
        .with_timer(fmt::time::uptime())
        .with_writer(std::io::stderr);
    let subscriber = tracing_subscriber::registry().with(filter).with(output);
    if let Err(error) = subscriber.try_init() {
        // An earlier call, or the program that uses the library, has set a subscriber.
        tracing::trace!(%error, "keeping the log's present subscriber");
    }
}

/// Reads the variable's value. A bare level is meant for the harness alone: its libraries are far
/// louder, and may log requests that have not been redacted.
fn parse_filter(setting: &str) -> Result<Targets, tracing_subscriber::filter::ParseError> {
    match setting.parse::<tracing::Level>() {
        Ok(level) => Ok(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level)),
        Err(_) => setting.parse(),
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::parse_filter;

    #[test]
    fn a_library_logs_only_when_it_is_named() {
        let bare = parse_filter("debug").unwrap();
        assert!(bare.would_enable("admitkit::cluster", &Level::DEBUG));
        assert!(!bare.would_enable("kube_client", &Level::DEBUG));

        let named = parse_filter("kube_client=debug").unwrap();
        assert!(named.would_enable("kube_client", &Level::DEBUG));
    }
}
