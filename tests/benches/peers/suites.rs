//! Runs of many scenarios or many steps, and `--watch`.

use std::{
    fs,
    time::{Duration, Instant},
};

use admitkit_tests::send;
use serde_json::{Value, json};

use crate::{
    Result, in_turns,
    launch::one_denial,
    median, row,
    run::Run,
    stock::{self, Creation, Stock},
    workspace::{CLUSTERS, Hook, Workspace, allowed_cluster},
};

const SCENARIOS: usize = 150;
/// The time that someone takes to type.
const TYPING_TIME: Duration = Duration::from_secs(3);

fn label_change(value: &str) -> Value {
    json!({"spec": {"additionalLabels": {"team": value}}})
}

fn three_steps() -> Value {
    json!([
        {"create": allowed_cluster("a")},
        {"patch": "gcpmc/a", "merge": label_change("a")},
        {"delete": "gcpmc/a"},
    ])
}

pub async fn against_stock(workspace: &Workspace) -> Result<()> {
    for (hook, title) in [(Hook::Python, ", with a Python hook"), (Hook::Ours, "")] {
        workspace.use_hook(hook)?;
        workspace.set_scenarios(SCENARIOS, &three_steps()).await?;
        let [ours, stock] = in_turns(3, async || {
            let ours = Run::time(workspace.admitkit(&["test"])).await?;
            Ok([ours, stock_suite(workspace, hook).await?])
        })
        .await?;
        let title = format!("{SCENARIOS} scenarios of three steps{title}, against stock");
        row(&title, ours, stock);
    }
    Ok(())
}

/// The requests of the same suite, one at a time.
async fn stock_suite(workspace: &Workspace, hook: Hook) -> Result<Duration> {
    let start = Instant::now();
    let stock = Stock::start(workspace, hook, &[]).await?;
    let client = &stock.client;
    for index in 0..SCENARIOS {
        let name = format!("test-{index}");
        let namespace = json!({"metadata": {"name": name}});
        let clusters = CLUSTERS.replace("default", &name);
        let cluster = format!("{clusters}/a");
        send(client, "POST", "/api/v1/namespaces", &namespace).await?;
        send(client, "POST", &clusters, &allowed_cluster("a")).await?;
        send(client, "PATCH", &cluster, &label_change("a")).await?;
        send(client, "DELETE", &cluster, &Value::Null).await?;
    }
    stock.stop().await?;
    Ok(start.elapsed())
}

/// Ten times the scenarios, and ten times the steps.
pub async fn growth(workspace: &Workspace) -> Result<()> {
    workspace.set_scenarios(200, &three_steps()).await?;
    let few = Run::time(workspace.admitkit(&["test"])).await?;
    workspace.set_scenarios(2000, &three_steps()).await?;
    let many = Run::start(workspace.admitkit(&["test"]))?.finish().await?;
    let title = format!(
        "2,000 scenarios, in {} MiB, against 200",
        many.peak_mebibytes
    );
    row(&title, many.time, few);

    let long = time_scenario_of(500, workspace).await?;
    let short = time_scenario_of(50, workspace).await?;
    row("A scenario of 500 steps, against 50", long, short);
    Ok(())
}

async fn time_scenario_of(step_count: usize, workspace: &Workspace) -> Result<Duration> {
    let mut steps = vec![json!({"create": allowed_cluster("a")})];
    for step in 1..step_count {
        steps.push(json!({"patch": "gcpmc/a", "merge": label_change(&format!("s{step}"))}));
    }
    workspace.set_scenarios(1, &steps.into()).await?;
    let [time] = in_turns(3, async || {
        Ok([Run::time(workspace.admitkit(&["test"])).await?])
    })
    .await?;
    Ok(time)
}

pub async fn watch(workspace: &Workspace) -> Result<()> {
    workspace.set_scenarios(SCENARIOS, &one_denial()).await?;
    let scenario = json!({"steps": one_denial()});
    let mut run = Run::start(workspace.admitkit(&["test", "--watch"]))?;
    let mut samples = Vec::new();
    for round in 0..7 {
        run.until("Watching").await?;
        tokio::time::sleep(TYPING_TIME).await;
        let saved = Instant::now();
        fs::write(
            workspace.path("scenarios/0.yaml"),
            format!("{scenario}\n# {round}"),
        )?;
        run.until("PASS").await?;
        samples.push(saved.elapsed());
    }
    drop(run);
    let stock = stock::one_denial(workspace, Creation::Post, &[]).await?;
    let title = "`--watch`, from a save to its result, against a stock run";
    row(title, median(samples), stock);
    Ok(())
}
