//! What tables, CEL, `--update`, policies, `from` and the proxy cost, beside a run without each.

use std::{fs, time::Duration};

use admitkit_tests::send;
use futures::future::try_join_all;
use kube::config::Kubeconfig;
use serde_json::{Map, Value, json};

use crate::{
    Result, in_turns,
    launch::one_denial,
    lookups::timed,
    row,
    run::Run,
    workspace::{Hook, Workspace, allowed_cluster},
};

const ROWS: usize = 1000;
const WRITERS: usize = 16;
const WRITES_EACH: usize = 250;

pub async fn measure(workspace: &Workspace) -> Result<()> {
    tables(workspace).await?;
    policies(workspace).await?;
    as_its_pod(workspace).await?;
    proxy(workspace).await
}

async fn tables(workspace: &Workspace) -> Result<()> {
    let step = json!({"create": allowed_cluster("a")});
    workspace.set_scenarios(ROWS, &json!([step])).await?;
    let scenarios = time_test(workspace).await?;

    let mut step = json!({"create": allowed_cluster("{case:name}")});
    workspace.set_scenario(&table(ROWS / 10, &step)).await?;
    let tenth = time_test(workspace).await?;
    let updated = workspace.set_scenario(&table(ROWS, &step)).await?;
    let whole = time_test(workspace).await?;

    step["expect"] = json!({"cel": [
        "object.metadata.name == '{case:name}'",
        "object.spec.region.matches('^[a-z]+-[a-z]+[0-9]$')",
        "warnings.all(warning, !warning.contains('deprecated'))",
    ]});
    workspace.set_scenario(&table(ROWS, &step)).await?;
    let with_cel = time_test(workspace).await?;

    row(
        "A table of 1,000 rows, against 1,000 files",
        whole,
        scenarios,
    );
    row("The same, against 100 rows", whole, tenth);
    row("With three CEL expressions, against none", with_cel, whole);
    row("Its first `--update`, against a run", updated, whole);
    Ok(())
}

fn table(rows: usize, step: &Value) -> Value {
    let names = (0..rows).map(|number| format!("row-{number}"));
    let cases: Map<_, _> = names
        .map(|name| (name.clone(), json!({"name": name})))
        .collect();
    json!({"cases": cases, "steps": [step]})
}

/// Each step meets every policy, and none refuses it.
async fn policies(workspace: &Workspace) -> Result<()> {
    let file = workspace.path("more/policies.json");
    let step = json!({"create": allowed_cluster("{case:name}")});
    let mut times = Vec::new();
    for count in [0, 10, 100] {
        let items: Vec<_> = (0..count).flat_map(bound_policy).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        fs::write(&file, list.to_string())?;
        workspace.set_scenario(&table(ROWS / 2, &step)).await?;
        times.push(time_test(workspace).await?);
    }
    fs::remove_file(file)?;
    row(
        "500 steps under 10 policies, against none",
        times[1],
        times[0],
    );
    row("Under 100 policies, against 10", times[2], times[1]);
    Ok(())
}

fn bound_policy(number: usize) -> [Value; 2] {
    let name = format!("region-{number}");
    let rule = json!({
        "apiGroups": ["*"],
        "apiVersions": ["*"],
        "resources": ["gcpmanagedclusters"],
        "operations": ["CREATE"],
    });
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": format!("object.spec.region != '{name}'")}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [("", policy), ("Binding", binding)].map(|(suffix, spec)| {
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("ValidatingAdmissionPolicy{suffix}"),
            "metadata": {"name": name},
            "spec": spec,
        })
    })
}

async fn as_its_pod(workspace: &Workspace) -> Result<()> {
    workspace.set_scenarios(1, &one_denial()).await?;
    let mut config: Value = serde_json::from_slice(&fs::read(workspace.path("admitkit.yaml"))?)?;
    config["webhooks"][0]["from"] = "Deployment/admitkit-webhook".into();
    fs::write(workspace.path("pod.yaml"), config.to_string())?;
    let [as_pod, plain] = in_turns(7, async || {
        Ok([
            Run::time(workspace.admitkit(&["--config=pod.yaml", "test"])).await?,
            Run::time(workspace.admitkit(&["test"])).await?,
        ])
    })
    .await?;
    row("One scenario with `from`, against without", as_pod, plain);
    Ok(())
}

async fn proxy(workspace: &Workspace) -> Result<()> {
    // Unlike ours, this server has every right.
    workspace.use_hook(Hook::Python)?;
    let environment = workspace.project().start().await?;
    workspace.use_hook(Hook::Ours)?;
    let servers_access = Kubeconfig::read_from(environment.replicas()[0].fill("{kubeconfig}"))?;
    let proxied = admitkit_webhook::direct_client(&servers_access.try_into()?)?;
    let direct = environment.client().await?;
    let [ours, baseline] = in_turns(3, async || {
        Ok([time_writes(&proxied).await?, time_writes(&direct).await?])
    })
    .await?;
    let title = "A server's 4,000 writes through the proxy, against direct ones";
    row(title, ours, baseline);
    Ok(())
}

async fn time_writes(client: &kube::Client) -> Result<Duration> {
    let object = json!({"metadata": {"generateName": "busy-"}, "data": {"a": "x".repeat(1000)}});
    let writers = (0..WRITERS).map(|_| async {
        for _ in 0..WRITES_EACH {
            let path = "/api/v1/namespaces/default/configmaps";
            send(client, "POST", path, &object).await?;
        }
        Result::Ok(())
    });
    let (time, written) = timed(try_join_all(writers)).await;
    written?;
    Ok(time)
}

async fn time_test(workspace: &Workspace) -> Result<Duration> {
    let [time] = in_turns(3, async || {
        Ok([Run::time(workspace.admitkit(&["test"])).await?])
    })
    .await?;
    Ok(time)
}
