//! The `admitkit-webhook` binary.

use std::process::ExitCode;

use admitkit_webhook::{
    error::with_causes,
    manifests,
    server::{
        self, Server,
        options::{Command, Options},
    },
};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(Command::Manifests { set }) = options.command {
        print!("{}", manifests::render(set, &options.kinds()));
        return ExitCode::SUCCESS;
    }
    start_logging(options.log_level);
    match serve(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", with_causes(&error));
            ExitCode::FAILURE
        }
    }
}

fn start_logging(level: tracing::Level) {
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false);
    // The Kubernetes client would log response bodies, and those hold tunnel keys.
    let only_this_crate = Targets::new().with_target("admitkit_webhook", level);
    tracing_subscriber::registry()
        .with(lines)
        .with(only_this_crate)
        .init();
}

// A small review takes microseconds, so handing it between threads would cost more than the work.
#[tokio::main(flavor = "current_thread")]
async fn serve(options: &Options) -> Result<(), server::Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(server::Error::WatchSignals)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(server::Error::WatchSignals)?;
    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    Server::bind(options).await?.run(stop).await;
    Ok(())
}
