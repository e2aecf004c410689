//! `replay` and `fuzz --against`, beside the work that each is built on.

use std::{fs, time::Duration};

use admitkit_tests::send;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    Result, in_turns,
    lookups::{IN_FLIGHT, timed, without_tap, write_config_for_one_kind},
    row,
    run::{Finished, Run},
    workspace::{CLUSTERS, Workspace, allowed_cluster},
};

const OBJECTS: usize = 10_000;

pub async fn replay(workspace: &Workspace) -> Result<()> {
    // The first run writes the seed.
    replay_of(1, workspace).await?;
    let start_and_stop = replay_of(1, workspace).await?.time;
    let tenth = replay_of(OBJECTS / 10, workspace).await?.time;
    let whole = replay_of(OBJECTS, workspace).await?;

    let environment = without_tap(workspace).await?;
    let client = environment.client().await?;
    let requests = stream::iter(0..OBJECTS).map(|number| send_plainly(&client, number));
    let (plain, sent) = timed(requests.buffer_unordered(IN_FLIGHT).try_collect::<()>()).await;
    sent?;

    let title = format!(
        "`replay` of 10,000 objects, in {} MiB, against its requests sent plainly",
        whole.peak_mebibytes
    );
    row(&title, whole.time.saturating_sub(start_and_stop), plain);
    row("The same, against 1,000 objects", whole.time, tenth);
    Ok(())
}

async fn replay_of(count: usize, workspace: &Workspace) -> Result<Finished> {
    let items: Vec<_> = (0..count).map(numbered_cluster).collect();
    let dump = json!({"apiVersion": "v1", "kind": "List", "items": items});
    fs::write(workspace.path("dump.yaml"), serde_saphyr::to_string(&dump)?)?;
    let run = Run::start(workspace.admitkit(&["replay", "dump.yaml"]))?;
    run.finish().await
}

fn numbered_cluster(number: usize) -> Value {
    allowed_cluster(&format!("c-{number}"))
}

/// The three requests that `replay` sends for an object.
async fn send_plainly(client: &kube::Client, number: usize) -> Result<()> {
    let object = numbered_cluster(number);
    send(client, "POST", &format!("{CLUSTERS}?dryRun=All"), &object).await?;
    let stored = send(client, "POST", CLUSTERS, &object).await?;
    let update = format!("{CLUSTERS}/c-{number}?dryRun=All");
    send(client, "PUT", &update, &stored).await?;
    Ok(())
}

pub async fn against(workspace: &Workspace) -> Result<()> {
    let steps = json!([{"create": allowed_cluster("a")}]);
    workspace.set_scenarios(1, &steps).await?;
    write_config_for_one_kind(workspace)?;
    let [compared, alone] = in_turns(3, async || {
        Ok([
            time_cases(workspace, &["--against=fuzz.yaml"]).await?,
            time_cases(workspace, &[]).await?,
        ])
    })
    .await?;
    let title = "5,000 cases of `fuzz --against` an equal build, against `fuzz` alone";
    row(title, compared, alone);
    Ok(())
}

async fn time_cases(workspace: &Workspace, more: &[&str]) -> Result<Duration> {
    let mut fuzzer = workspace.admitkit(&["--config=fuzz.yaml", "fuzz", "--seed=1"]);
    fuzzer.arg("--cases=5000").args(more);
    Run::time(fuzzer).await
}
