//! Whole runs, from launch to exit, and from a save to its result.

use std::time::{Duration, Instant};

use admitkit_tests::{ROOT, send};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::{
    Result, in_turns, median, row,
    stock::{self, Stock},
    workspace::{CLUSTERS, Workspace, cluster, memory},
};

pub struct Run {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    start: Instant,
}

impl Run {
    pub fn start(workspace: &Workspace, arguments: &[&str]) -> Result<Self> {
        Self::of(workspace.admitkit(arguments))
    }

    pub fn of(mut command: Command) -> Result<Self> {
        let start = Instant::now();
        let mut child = command.spawn()?;
        Ok(Self {
            lines: BufReader::new(child.stdout.take().ok_or("no output")?).lines(),
            child,
            start,
        })
    }

    async fn until(&mut self, text: &str) -> Result<Duration> {
        while !self
            .lines
            .next_line()
            .await?
            .ok_or("it ended early")?
            .contains(text)
        {}
        Ok(self.start.elapsed())
    }

    /// Its whole time, and its peak memory in MiB.
    pub async fn finish(mut self) -> Result<(Duration, u64)> {
        let mut peak = 0;
        while self.lines.next_line().await?.is_some() {
            peak = self
                .child
                .id()
                .and_then(|id| memory(id, "VmHWM"))
                .unwrap_or(peak);
        }
        if self.child.wait().await?.success() {
            Ok((self.start.elapsed(), peak >> 10))
        } else {
            Err("a run failed".into())
        }
    }
}

pub fn one_denial() -> Value {
    json!([{"create": cluster("a", true), "expect": "denied"}])
}

pub async fn stock_denial(
    workspace: &Workspace,
    applies: bool,
    more_crds: &[Value],
) -> Result<Duration> {
    let start = Instant::now();
    let stock = Stock::start(workspace, more_crds).await?;
    let request = if applies {
        http::Request::patch(format!("{CLUSTERS}/a?fieldManager=bench"))
            .header("content-type", "application/apply-patch+yaml")
    } else {
        http::Request::post(CLUSTERS).header("content-type", "application/json")
    };
    let reply = stock
        .client
        .request_text(request.body(cluster("a", true).to_string().into_bytes())?)
        .await;
    if !reply.is_err_and(|error| error.to_string().contains("denied the request")) {
        return Err("the baseline's request was not denied".into());
    }
    stock.stop().await?;
    Ok(start.elapsed())
}

async fn real_envtest(workspace: &Workspace, line: &str) -> Result<Duration> {
    let line = line.replace("{crds}", &format!("{ROOT}/webhook/crds.yaml"));
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &line.replace(
            "{registrations}",
            &format!("{ROOT}/webhook/deploy/registrations.yaml"),
        ),
    ]);
    let start = Instant::now();
    let status = command
        .env("TEST_ASSET_ETCD", &workspace.etcd)
        .env("TEST_ASSET_KUBE_APISERVER", &workspace.api_server)
        .status()
        .await?;
    if status.success() {
        Ok(start.elapsed())
    } else {
        Err("the envtest program failed".into())
    }
}

pub async fn one_scenario(workspace: &Workspace, envtest: Option<&str>) -> Result<()> {
    workspace.set_scenarios(1, &one_denial()).await?;
    let [ours, stock, applied, real] = in_turns(15, async || {
        let (ours, _) = Run::start(workspace, &["test"])?.finish().await?;
        let real = if let Some(line) = envtest {
            real_envtest(workspace, line).await?
        } else {
            Duration::ZERO
        };
        Ok([
            ours,
            stock_denial(workspace, false, &[]).await?,
            stock_denial(workspace, true, &[]).await?,
            real,
        ])
    })
    .await?;
    row("One scenario, launch to exit, against stock", ours, stock);
    row(
        "The same, against stock with server-side apply",
        ours,
        applied,
    );
    if envtest.is_some() {
        row("The same, against Go envtest", ours, real);
    }
    Ok(())
}

/// A project with nothing to install shows how much of the start is the API server's own.
pub async fn first_verdict(workspace: &Workspace) -> Result<()> {
    workspace.set_scenarios(1, &one_denial()).await?;
    let create =
        json!({"create": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}});
    std::fs::write(
        workspace.path("bare-scenario.yaml"),
        json!({"steps": [create]}).to_string(),
    )?;
    std::fs::write(
        workspace.path("bare.yaml"),
        "{scenarios: bare-scenario.yaml, snapshots: bare}",
    )?;
    Run::start(workspace, &["--config=bare.yaml", "test", "--update"])?
        .finish()
        .await?;
    let verdict = async |config| -> Result<Duration> {
        let mut run = Run::start(workspace, &[config, "test"])?;
        let time = run.until("PASS").await?;
        run.finish().await.map(|_| time)
    };
    let [ours, bare, server] = in_turns(21, async || {
        let (ours, bare) = (
            verdict("--config=admitkit.yaml").await?,
            verdict("--config=bare.yaml").await?,
        );
        Ok([ours, bare, stock::first_answer(workspace).await?])
    })
    .await?;
    row(
        "Launch to first verdict, against kube-apiserver's own first answer",
        ours,
        server,
    );
    row("The same with no manifests and no webhook", bare, server);
    Ok(())
}

pub async fn suites(workspace: &Workspace) -> Result<()> {
    let change = json!({"spec": {"additionalLabels": {"team": "a"}}});
    let steps = json!([{"create": cluster("a", false)}, {"patch": "gcpmc/a", "merge": change}, {"delete": "gcpmc/a"}]);
    workspace.set_scenarios(150, &steps).await?;
    let [ours, stock] = in_turns(3, async || {
        let (ours, _) = Run::start(workspace, &["test"])?.finish().await?;
        let start = Instant::now();
        let stock = Stock::start(workspace, &[]).await?;
        for namespace in (0..150).map(|index| format!("test-{index}")) {
            let clusters = CLUSTERS.replace("default", &namespace);
            send(
                &stock.client,
                "POST",
                "/api/v1/namespaces",
                &json!({"metadata": {"name": namespace}}),
            )
            .await?;
            send(&stock.client, "POST", &clusters, &cluster("a", false)).await?;
            send(&stock.client, "PATCH", &format!("{clusters}/a"), &change).await?;
            send(
                &stock.client,
                "DELETE",
                &format!("{clusters}/a"),
                &Value::Null,
            )
            .await?;
        }
        stock.stop().await?;
        Ok([ours, start.elapsed()])
    })
    .await?;
    row("150 scenarios of three steps, against stock", ours, stock);

    workspace.set_scenarios(200, &steps).await?;
    let (few, _) = Run::start(workspace, &["test"])?.finish().await?;
    workspace.set_scenarios(2000, &steps).await?;
    let (many, peak) = Run::start(workspace, &["test"])?.finish().await?;
    row(
        &format!("2,000 scenarios (in {peak} MiB), against 200"),
        many,
        few,
    );
    Ok(())
}

pub async fn watch(workspace: &Workspace) -> Result<()> {
    workspace.set_scenarios(150, &one_denial()).await?;
    let mut run = Run::start(workspace, &["test", "--watch"])?;
    let mut samples = Vec::new();
    for round in 0..7 {
        run.until("Watching").await?;
        // The time that someone takes to type.
        tokio::time::sleep(Duration::from_secs(3)).await;
        run.start = Instant::now();
        std::fs::write(
            workspace.path("scenarios/0.yaml"),
            format!("{}\n# {round}", json!({"steps": one_denial()})),
        )?;
        samples.push(run.until("PASS").await?);
    }
    run.child.kill().await?;
    let [stock] = in_turns(3, async || Ok([stock_denial(workspace, false, &[]).await?])).await?;
    row(
        "`--watch`, from a save to its result, against a stock run",
        median(samples),
        stock,
    );
    Ok(())
}
