//! Runs of one scenario, from launch to exit, with more or less of their start done beforehand.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use admitkit_tests::ROOT;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    Result, in_turns, row,
    run::Run,
    stock::{self, Creation},
    workspace::{Workspace, denied_cluster},
};

/// The time that someone takes between two runs, in which a keeper starts its next plane.
const THINKING_TIME: Duration = Duration::from_secs(4);

/// What one scenario's run is compared on.
pub struct Comparison<'a> {
    pub workspace: &'a Workspace,
    /// The command line of a Go envtest program. Without one, the baseline is stock.
    pub envtest: Option<&'a str>,
    /// CRDs to install beside the webhook's own.
    pub more_crds: Vec<Value>,
    /// Follows each row's title.
    pub size: String,
    pub rounds: usize,
}

pub fn one_denial() -> Value {
    json!([{"create": denied_cluster("a"), "expect": "denied"}])
}

/// The CRDs in some files of YAML.
pub fn read_crds(files: &[PathBuf]) -> Result<Vec<Value>> {
    let mut crds = Vec::new();
    for file in files {
        crds.extend(serde_saphyr::from_multiple::<Value>(&fs::read_to_string(
            file,
        )?)?);
    }
    crds.retain(|object| object["kind"] == "CustomResourceDefinition");
    Ok(crds)
}

impl Comparison<'_> {
    pub async fn print_rows(mut self) -> Result<()> {
        let workspace = self.workspace;
        workspace.set_scenarios(1, &one_denial()).await?;
        let assets = tempfile::tempdir()?;
        symlink(&workspace.etcd, assets.path().join("etcd"))?;
        symlink(&workspace.api_server, assets.path().join("kube-apiserver"))?;

        let rounds = self.rounds;
        let times = in_turns(rounds, async || self.round(assets.path()).await).await;
        fs::remove_file(self.crd_file())?;
        let [first, seeded, kept, edited, answer, ready, baseline] = times?;

        let size = &self.size;
        let peer = if self.envtest.is_some() {
            "Go envtest"
        } else {
            "stock"
        };
        row(&format!("After `up`{size}, against {peer}"), kept, baseline);
        row(
            &format!("Without `up`{size}, against {peer}"),
            seeded,
            baseline,
        );
        row(
            &format!("With no seed{size}, against {peer}"),
            first,
            baseline,
        );
        if self.more_crds.is_empty() {
            // No start can be faster than these two.
            let alone = "kube-apiserver alone, to";
            row(
                &format!("{alone} its first answer, against {peer}"),
                answer,
                baseline,
            );
            row(
                &format!("{alone} `/readyz`, against {peer}"),
                ready,
                baseline,
            );
        } else {
            let title = format!("After an edit to one CRD{size}, against an unedited run");
            row(&title, edited, seeded);
        }
        Ok(())
    }

    /// Each round has a cache of its own, so that its first run finds no seed.
    async fn round(&mut self, assets: &Path) -> Result<[Duration; 7]> {
        let cache = tempfile::tempdir()?;
        let workspace = self.workspace;
        let admitkit = |subcommand| {
            let mut command = workspace.admitkit(&[subcommand]);
            command.env("KUBEBUILDER_ASSETS", assets);
            command.env("ADMITKIT_CACHE", cache.path());
            command
        };
        self.write_crds()?;
        let first = Run::time(admitkit("test")).await?;
        let seeded = Run::time(admitkit("test")).await?;

        Run::time(admitkit("up")).await?;
        tokio::time::sleep(THINKING_TIME).await;
        let kept = time_on_kept_plane(admitkit("test")).await;
        Run::time(admitkit("down")).await?;

        self.edit_a_crd()?;
        let edited = Run::time(admitkit("test")).await?;
        let [answer, ready] = stock::own_start(workspace).await?;
        let baseline = self.baseline().await?;
        Ok([first, seeded, kept?, edited, answer, ready, baseline])
    }

    fn crd_file(&self) -> PathBuf {
        self.workspace.path("more/crds.yaml")
    }

    fn write_crds(&self) -> Result<()> {
        let text = serde_saphyr::to_string_multiple(&self.more_crds)?;
        Ok(fs::write(self.crd_file(), text)?)
    }

    /// Changes the schema of the CRD of median size.
    fn edit_a_crd(&mut self) -> Result<()> {
        self.more_crds
            .sort_by_cached_key(|crd| crd.to_string().len());
        let middle = self.more_crds.len() / 2;
        if let Some(crd) = self.more_crds.get_mut(middle) {
            let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
            schema["description"] = format!("Edited at {:?}.", Instant::now()).into();
        }
        self.write_crds()
    }

    async fn baseline(&self) -> Result<Duration> {
        let Some(line) = self.envtest else {
            return stock::one_denial(self.workspace, Creation::Post, &self.more_crds).await;
        };
        let crds = format!("{ROOT}/webhook/crds.yaml {}", self.crd_file().display());
        let registrations = format!("{ROOT}/webhook/deploy/registrations.yaml");
        let line = line
            .replace("{crds}", &crds)
            .replace("{registrations}", &registrations);
        let mut command = Command::new("sh");
        command
            .args(["-c", &line])
            .env("TEST_ASSET_ETCD", &self.workspace.etcd)
            .env("TEST_ASSET_KUBE_APISERVER", &self.workspace.api_server);
        let start = Instant::now();
        if !command.status().await?.success() {
            return Err("the envtest program failed".into());
        }
        Ok(start.elapsed())
    }
}

/// Fails if the run has started a plane of its own.
async fn time_on_kept_plane(command: Command) -> Result<Duration> {
    let mut run = Run::start(command)?;
    run.until("kept ready").await?;
    Ok(run.finish().await?.time)
}

/// Shows how well stock stands in for Go envtest, and how much of it is one sleep.
pub async fn against_stock(workspace: &Workspace) -> Result<()> {
    workspace.set_scenarios(1, &one_denial()).await?;
    let [ours, posted, applied] = in_turns(5, async || {
        Ok([
            Run::time(workspace.admitkit(&["test"])).await?,
            stock::one_denial(workspace, Creation::Post, &[]).await?,
            stock::one_denial(workspace, Creation::Apply, &[]).await?,
        ])
    })
    .await?;
    row("Without `up`, against stock", ours, posted);
    row(
        "The same, against stock with server-side apply",
        ours,
        applied,
    );
    Ok(())
}

/// Shows how much of the start is the API server's own.
pub async fn first_verdict(workspace: &Workspace) -> Result<()> {
    workspace.set_scenarios(1, &one_denial()).await?;
    let [ours, server] = in_turns(11, async || {
        let mut run = Run::start(workspace.admitkit(&["test"]))?;
        let verdict = run.until("PASS").await?;
        run.finish().await?;
        let [first_answer, _] = stock::own_start(workspace).await?;
        Ok([verdict, first_answer])
    })
    .await?;
    let title = "Launch to first verdict, against kube-apiserver's own first answer";
    row(title, ours, server);
    Ok(())
}
