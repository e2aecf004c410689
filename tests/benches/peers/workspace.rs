//! A temporary project with the release binaries, which every measurement shares.

use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use admitkit::{Builder, Environment};
use admitkit_tests::ROOT;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::Result;

pub const CLUSTERS: &str =
    "/apis/infrastructure.cluster.x-k8s.io/v1beta1/namespaces/default/gcpmanagedclusters";

pub struct Workspace {
    folder: tempfile::TempDir,
    /// The very programs that admitkit runs, for the baselines to run too.
    pub etcd: PathBuf,
    pub api_server: PathBuf,
}

/// The server behind the project's registrations.
#[derive(Clone, Copy)]
pub enum Hook {
    Ours,
    /// One that allows everything, as slowly as many real ones do.
    Python,
}

impl Hook {
    pub fn python_program() -> String {
        format!("{ROOT}/tests/benches/peers/hook.py")
    }

    fn config_entry(self) -> Value {
        match self {
            Self::Ours => json!({
                "command": [
                    binary("admitkit-webhook"),
                    "--host=127.0.0.1",
                    "--port={port}",
                    "--health-port={port:health}",
                    "--cert-dir={certDir}",
                ],
                "ready": "http://127.0.0.1:{port:health}/readyz",
                "serviceAccount": "admitkit-system/admitkit-webhook",
            }),
            Self::Python => {
                json!({"command": ["python3", Self::python_program(), "{port}", "{certDir}"]})
            }
        }
    }
}

pub fn binary(name: &str) -> String {
    format!("{ROOT}/target/release/{name}")
}

/// A GCPManagedCluster that the webhook allows.
pub fn allowed_cluster(name: &str) -> Value {
    json!({
        "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1",
        "kind": "GCPManagedCluster",
        "metadata": {"name": name},
        "spec": {
            "project": "shop",
            "region": "europe-west1",
            "network": {"autoCreateSubnetworks": true},
        },
    })
}

/// One that the webhook denies, since it has a custom network and no subnet.
pub fn denied_cluster(name: &str) -> Value {
    let mut cluster = allowed_cluster(name);
    cluster["spec"]["network"]["autoCreateSubnetworks"] = false.into();
    cluster
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// A field of `/proc/PID/status`, in KiB.
pub fn memory(process: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    line.split_whitespace().nth(1)?.parse().ok()
}

/// Runs a command line, whose words hold no blanks.
pub fn spawn(line: &str, folder: &Path) -> Result<Child> {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().ok_or("an empty command")?);
    command
        .args(words)
        .current_dir(folder)
        .env("KUBECONFIG", folder.join("kubeconfig"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true);
    Ok(command.spawn()?)
}

impl Workspace {
    pub async fn new() -> Result<Self> {
        let mut workspace = Self {
            folder: tempfile::tempdir()?,
            etcd: PathBuf::new(),
            api_server: PathBuf::new(),
        };
        fs::create_dir(workspace.path("more"))?;
        workspace.use_hook(Hook::Ours)?;

        let environment = workspace.project().start().await?;
        let plane_folder = environment.kubeconfig()?.with_file_name("");
        workspace.etcd = program_running_in(&plane_folder, "etcd")?;
        workspace.api_server = program_running_in(&plane_folder, "kube-apiserver")?;
        environment.stop().await;
        Ok(workspace)
    }

    /// Writes the config. Whatever is in the folder `more` is among its manifests.
    pub fn use_hook(&self, hook: Hook) -> Result<()> {
        let config = json!({
            "manifests": [
                format!("{ROOT}/webhook/crds.yaml"),
                format!("{ROOT}/webhook/deploy"),
                format!("{ROOT}/tests/pools.yaml"),
                "more",
            ],
            "webhooks": [hook.config_entry()],
            "scenarios": "scenarios",
        });
        Ok(fs::write(self.path("admitkit.yaml"), config.to_string())?)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn project(&self) -> Builder {
        Environment::builder().config(self.path("admitkit.yaml"))
    }

    pub fn admitkit(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary("admitkit"));
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    /// Replaces the scenarios by `count` with these steps, and records their snapshots.
    pub async fn set_scenarios(&self, count: usize, steps: &Value) -> Result<()> {
        self.record(count, &json!({"steps": steps})).await.map(drop)
    }

    /// Replaces the scenarios by one, and gives the time that recording its snapshot took.
    pub async fn set_scenario(&self, scenario: &Value) -> Result<Duration> {
        self.record(1, scenario).await
    }

    async fn record(&self, copies: usize, scenario: &Value) -> Result<Duration> {
        for folder in ["scenarios", "snapshots"].map(|name| self.path(name)) {
            if folder.exists() {
                fs::remove_dir_all(folder)?;
            }
        }
        fs::create_dir(self.path("scenarios"))?;
        let text = scenario.to_string();
        for index in 0..copies {
            fs::write(self.path(&format!("scenarios/{index}.yaml")), &text)?;
        }
        let start = Instant::now();
        let output = self.admitkit(&["test", "--update"]).output().await?;
        if !output.status.success() {
            return Err(String::from_utf8(output.stdout)?.into());
        }
        Ok(start.elapsed())
    }
}

fn program_running_in(folder: &Path, name: &str) -> Result<PathBuf> {
    for process in fs::read_dir("/proc")?.flatten() {
        let process = process.path();
        if fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == folder) {
            let program = fs::read_link(process.join("exe"))?;
            if program.ends_with(name) {
                return Ok(program);
            }
        }
    }
    Err(format!("no {name} is running").into())
}
