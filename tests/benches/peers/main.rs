//! Measures admitkit and its webhook side by side with their baselines, in one run. Linux only.

mod launch;
mod lookups;
mod reviews;
mod stock;
mod tenants;
mod wide;
mod workspace;

use std::time::Duration;

use clap::Parser;

use self::workspace::Workspace;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
struct Options {
    /// Only these parts: launch, verdict, suite, watch, tap, fuzz, reviews, lookups,
    /// tenants, wide
    parts: Vec<String>,
    /// A Go envtest program that starts, gets one denial and stops. {crds} and {registrations} stand for the manifests
    #[arg(long)]
    envtest: Option<String>,
    /// A server of the GCPManagedCluster hooks that needs no cluster, with {port} and {certDir}
    #[arg(long)]
    peer_webhook: Option<String>,
    /// cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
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

fn row(work: &str, ours: Duration, baseline: Duration) {
    let ratio = baseline.div_duration_f64(ours);
    let ratio = if ratio >= 1.0 {
        format!("{ratio:.1}x faster")
    } else {
        format!("{:.2}x the time", 1.0 / ratio)
    };
    println!("| {work} | {ours:.1?} | {baseline:.1?} | {ratio} |");
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let wants =
        |part: &str| options.parts.is_empty() || options.parts.iter().any(|wanted| wanted == part);
    let workspace = Workspace::new().await?;
    println!("| Work | admitkit | Baseline | Ratio |\n|---|---|---|---|");
    if wants("launch") {
        launch::one_scenario(&workspace, options.envtest.as_deref()).await?;
    }
    if wants("verdict") {
        launch::first_verdict(&workspace).await?;
    }
    if wants("suite") {
        launch::suites(&workspace).await?;
    }
    if wants("watch") {
        launch::watch(&workspace).await?;
    }
    if wants("tap") {
        lookups::tap(&workspace).await?;
    }
    if wants("fuzz") {
        lookups::fuzz(&workspace).await?;
    }
    if wants("reviews") {
        reviews::compare(&workspace, options.peer_webhook.as_deref()).await?;
    }
    if wants("lookups") {
        lookups::allocation(&workspace).await?;
        lookups::subnet_delete(&workspace).await?;
    }
    if wants("tenants") {
        tenants::memory_peaks(&workspace).await?;
        tenants::fairness(&workspace).await?;
    }
    if wants("wide") {
        wide::runs(&workspace).await?;
        wide::each_kind(&workspace).await?;
    }
    Ok(())
}
