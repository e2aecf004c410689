//! The `admitkit-webhook` binary.

use std::process::ExitCode;

use admitkit_webhook::{
    causes, manifests,
    server::options::{Command, Options},
    server::{self, Server},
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
    // Only this crate may log: the Kubernetes client logs response bodies, and those hold tunnel keys.
    tracing_subscriber::registry()
        .with(
            tracing_subscriber::fmt::layer()
                .json()
                .flatten_event(true)
                .with_target(false),
        )
        .with(Targets::new().with_target("admitkit_webhook", options.log_level))
        .init();
    match serve(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{}", causes(&error));
            ExitCode::FAILURE
        }
    }
}

// A review takes microseconds, so handing it between threads would cost more than the work.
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
