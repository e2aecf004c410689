//! A temporary project with the release binaries, which every measurement shares.

use std::{fs, net::TcpListener, path::PathBuf, process::Stdio};

use admitkit::{Builder, Environment};
use admitkit_tests::ROOT;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::Result;

pub const CLUSTERS: &str =
    "/apis/infrastructure.cluster.x-k8s.io/v1beta1/namespaces/default/gcpmanagedclusters";

pub struct Workspace {
    folder: tempfile::TempDir,
    pub etcd: PathBuf,
    pub api_server: PathBuf,
}

pub fn binary(name: &str) -> String {
    format!("{ROOT}/target/release/{name}")
}

/// A GCPManagedCluster, which is denied if its network is `custom`.
pub fn cluster(name: &str, custom: bool) -> Value {
    let spec = json!({"project": "shop", "region": "europe-west1", "network": {"autoCreateSubnetworks": !custom}});
    json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "GCPManagedCluster", "metadata": {"name": name}, "spec": spec})
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// A field of `/proc/PID/status`, in KiB.
pub fn memory(process: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .split_whitespace()
        .nth(1)?
        .parse()
        .ok()
}

/// Runs a command line, whose words hold no blanks.
pub fn spawn(line: &str, folder: &std::path::Path) -> Result<Child> {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().ok_or("an empty command")?);
    command
        .args(words)
        .current_dir(folder)
        .env("KUBECONFIG", folder.join("kubeconfig"));
    Ok(command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?)
}

impl Workspace {
    pub async fn new() -> Result<Self> {
        let mut workspace = Self {
            folder: tempfile::tempdir()?,
            etcd: PathBuf::new(),
            api_server: PathBuf::new(),
        };
        let webhook = json!({
            "command": [binary("admitkit-webhook"), "--host=127.0.0.1", "--port={port}", "--health-port={port:health}", "--cert-dir={certDir}"],
            "ready": "http://127.0.0.1:{port:health}/readyz",
            "serviceAccount": "admitkit-system/admitkit-webhook",
        });
        let [crds, deploy, pools] = ["webhook/crds.yaml", "webhook/deploy", "tests/pools.yaml"]
            .map(|path| format!("{ROOT}/{path}"));
        let manifests = [crds, deploy, pools, "more".into()];
        fs::create_dir(workspace.path("more"))?;
        fs::write(
            workspace.path("admitkit.yaml"),
            json!({"manifests": manifests, "webhooks": [webhook], "scenarios": "scenarios"})
                .to_string(),
        )?;

        // The baselines run the very binaries that admitkit does.
        let environment = workspace.project().start().await?;
        let running = environment.kubeconfig()?.with_file_name("");
        for process in fs::read_dir("/proc")?
            .flatten()
            .filter(|p| fs::read_link(p.path().join("cwd")).is_ok_and(|cwd| cwd == running))
        {
            let program = fs::read_link(process.path().join("exe"))?;
            let slot = if program.ends_with("etcd") {
                &mut workspace.etcd
            } else {
                &mut workspace.api_server
            };
            *slot = program;
        }
        environment.stop().await;
        Ok(workspace)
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

    /// Replaces the scenarios, and records their snapshots.
    pub async fn set_scenarios(&self, count: usize, steps: &Value) -> Result<()> {
        for folder in ["scenarios", "snapshots"] {
            let _ = fs::remove_dir_all(self.path(folder));
        }
        fs::create_dir(self.path("scenarios"))?;
        (0..count).try_for_each(|index| {
            fs::write(
                self.path(&format!("scenarios/{index}.yaml")),
                json!({"steps": steps}).to_string(),
            )
        })?;
        let output = self.admitkit(&["test", "--update"]).output().await?;
        if output.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8(output.stdout)?.into())
        }
    }
}
