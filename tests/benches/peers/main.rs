//! Measures admitkit and its webhook side by side with their baselines, in one run. Linux only.

mod features;
mod kinds;
mod launch;
mod lookups;
mod questions;
mod reviews;
mod run;
mod stock;
mod suites;
mod tenants;
mod workspace;

use std::{path::PathBuf, time::Duration};

use clap::{Parser, ValueEnum};

use self::{launch::Comparison, workspace::Workspace};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
struct Options {
    /// Only these parts
    parts: Vec<Part>,
    /// A Go envtest program that starts, gets one denial and stops. {crds} and {registrations}
    /// stand for the manifests
    #[arg(long)]
    envtest: Option<String>,
    /// Files with a real project's CRDs, for the part `real-size`
    #[arg(long, num_args = 1..)]
    crds: Vec<PathBuf>,
    /// A server of the GCPManagedCluster hooks that needs no cluster, with {port} and {certDir}
    #[arg(long)]
    peer_webhook: Option<String>,
    /// How often each launch is timed
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Launch,
    RealSize,
    Stock,
    Verdict,
    Suite,
    Growth,
    Watch,
    Tap,
    Features,
    Fuzz,
    Against,
    Replay,
    Reviews,
    Kinds,
    Lookups,
    Tenants,
}

fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

/// The medians of several measurements, which take turns so that a busy moment hits them alike.
async fn in_turns<const N: usize>(
    rounds: usize,
    mut round: impl AsyncFnMut() -> Result<[Duration; N]>,
) -> Result<[Duration; N]> {
    let mut samples = Vec::new();
    for _ in 0..rounds {
        samples.push(round().await?);
    }
    Ok(std::array::from_fn(|index| {
        median(samples.iter().map(|sample| sample[index]).collect())
    }))
}

/// Prints one row of the table.
fn row(work: &str, ours: Duration, baseline: Duration) {
    let ratio = baseline.div_duration_f64(ours);
    let ratio = if ratio >= 1.0 {
        format!("{ratio:.1}x faster")
    } else {
        format!("{:.2}x the time", 1.0 / ratio)
    };
    println!("| {work} | {ours:.2?} | {baseline:.2?} | {ratio} |");
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let parts = match options.parts.as_slice() {
        [] => Part::value_variants(),
        chosen => chosen,
    };
    let workspace = Workspace::new().await?;
    println!("| Work | admitkit | Baseline | Ratio |\n|---|---|---|---|");
    for part in parts {
        Box::pin(measure(*part, &options, &workspace)).await?;
    }
    Ok(())
}

async fn measure(part: Part, options: &Options, workspace: &Workspace) -> Result<()> {
    let mut comparison = Comparison {
        workspace,
        envtest: options.envtest.as_deref(),
        more_crds: Vec::new(),
        size: String::new(),
        rounds: options.rounds,
    };
    match part {
        Part::Launch => comparison.print_rows().await,
        Part::RealSize if options.crds.is_empty() => {
            eprintln!("The part `real-size` was not measured, since it needs --crds.");
            Ok(())
        }
        Part::RealSize => {
            comparison.more_crds = launch::read_crds(&options.crds)?;
            comparison.size = format!(", with {} more CRDs", comparison.more_crds.len());
            comparison.print_rows().await
        }
        Part::Stock => launch::against_stock(workspace).await,
        Part::Verdict => launch::first_verdict(workspace).await,
        Part::Suite => suites::against_stock(workspace).await,
        Part::Growth => suites::growth(workspace).await,
        Part::Watch => suites::watch(workspace).await,
        Part::Tap => lookups::tap(workspace).await,
        Part::Fuzz => lookups::fuzz(workspace).await,
        Part::Features => features::measure(workspace).await,
        Part::Against => questions::against(workspace).await,
        Part::Replay => questions::replay(workspace).await,
        Part::Reviews => reviews::compare(workspace, options.peer_webhook.as_deref()).await,
        Part::Kinds => kinds::compare(workspace).await,
        Part::Lookups => {
            lookups::allocation(workspace).await?;
            lookups::subnet_delete(workspace).await
        }
        Part::Tenants => {
            tenants::memory_peaks(workspace).await?;
            tenants::fairness(workspace).await
        }
    }
}
