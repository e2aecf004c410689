//! The baseline: a control plane that starts and stops step by step as Go's envtest does.

mod processes;

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use admitkit_tests::{ROOT, send};
use base64::{Engine, engine::general_purpose::STANDARD};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{net::TcpStream, process::Child};

pub use self::processes::certificate;
use self::processes::{POLL, answers, prepare_server, start_etcd, until};
use crate::{
    Result,
    workspace::{CLUSTERS, Hook, Workspace, binary, denied_cluster, free_port, spawn},
};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

pub struct Stock {
    pub client: kube::Client,
    /// In the order in which they stop.
    children: Vec<Child>,
    _folder: tempfile::TempDir,
}

/// How the one request creates its object.
#[derive(Clone, Copy)]
pub enum Creation {
    /// The API server sleeps for two seconds in the first of these.
    Post,
    Apply,
}

impl Stock {
    pub async fn start(workspace: &Workspace, hook: Hook, more_crds: &[Value]) -> Result<Self> {
        let temporary = tempfile::tempdir()?;
        let folder = temporary.path();
        // envtest asks each program for its flags first.
        run(&format!("{} --help", workspace.etcd.display()), folder).await?;
        let (etcd, url) = start_etcd(workspace, folder, "").await?;
        run(
            &format!("{} --help", workspace.api_server.display()),
            folder,
        )
        .await?;
        run("openssl genrsa -out accounts.key 2048", folder).await?;

        let (line, client) = prepare_server(workspace, folder, &url).await?;
        let line = format!(
            "{line} --service-account-signing-key-file=accounts.key \
             --service-account-key-file=accounts.key --disable-admission-plugins=ServiceAccount"
        );
        let server = spawn(&line, folder)?;
        for path in ["/healthz", "/api/v1/namespaces/default"] {
            until(POLL, async || answers(&client, path).await).await?;
        }

        install_crds(&client, &[&manifests("crds.yaml")?, more_crds].concat()).await?;
        let port = free_port()?;
        register_hooks(&client, port, folder).await?;
        let webhook = start_webhook(hook, port, folder).await?;
        Ok(Self {
            client,
            children: vec![webhook, server, etcd],
            _folder: temporary,
        })
    }

    pub async fn stop(self) -> Result<()> {
        drop(self.client);
        for mut child in self.children {
            let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
            kill_process(id.ok_or("a process has died")?, Signal::TERM)?;
            child.wait().await?;
        }
        Ok(())
    }
}

/// The time to start, have one request denied, and stop.
pub async fn one_denial(
    workspace: &Workspace,
    creation: Creation,
    more_crds: &[Value],
) -> Result<Duration> {
    let start = Instant::now();
    let stock = Stock::start(workspace, Hook::Ours, more_crds).await?;
    let request = match creation {
        Creation::Post => http::Request::post(CLUSTERS).header("content-type", "application/json"),
        Creation::Apply => http::Request::patch(format!("{CLUSTERS}/a?fieldManager=bench"))
            .header("content-type", "application/apply-patch+yaml"),
    };
    let request = request.body(serde_json::to_vec(&denied_cluster("a"))?)?;
    let reply = stock.client.request_text(request).await;
    if !reply.is_err_and(|error| error.to_string().contains("denied the request")) {
        return Err("the baseline's request was not denied".into());
    }
    stock.stop().await?;
    Ok(start.elapsed())
}

/// The times that kube-apiserver takes by itself, on an empty etcd that is already running: until
/// its first answer, and until it has made its built-in objects.
pub async fn own_start(workspace: &Workspace) -> Result<[Duration; 2]> {
    let folder = tempfile::tempdir()?;
    let (mut etcd, url) = start_etcd(workspace, folder.path(), "--unsafe-no-fsync").await?;
    let (line, client) = prepare_server(workspace, folder.path(), &url).await?;
    let keys = "--service-account-signing-key-file=tls.key --service-account-key-file=tls.pub";

    let start = Instant::now();
    let mut server = spawn(&format!("env GOGC=400 {line} {keys}"), folder.path())?;
    let period = Duration::from_millis(10);
    until(period, async || answers(&client, "/version").await).await?;
    let first_answer = start.elapsed();
    until(period, async || answers(&client, "/readyz").await).await?;
    let ready = start.elapsed();
    tokio::try_join!(server.kill(), etcd.kill())?;
    Ok([first_answer, ready])
}

async fn run(line: &str, folder: &Path) -> Result<()> {
    spawn(line, folder)?.wait().await?;
    Ok(())
}

fn manifests(file: &str) -> Result<Vec<Value>> {
    let text = fs::read_to_string(format!("{ROOT}/webhook/{file}"))?;
    Ok(serde_saphyr::from_multiple(&text)?)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

async fn install_crds(client: &kube::Client, crds: &[Value]) -> Result<()> {
    for crd in crds {
        send(client, "POST", CRDS, crd).await?;
    }
    for crd in crds {
        let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
        for version in versions.filter(|version| version["served"] == true) {
            let (group, version) = (text(&crd["spec"]["group"]), text(&version["name"]));
            let path = format!("/apis/{group}/{version}");
            until(POLL, async || answers(client, &path).await).await?;
        }
    }
    Ok(())
}

async fn register_hooks(client: &kube::Client, port: u16, folder: &Path) -> Result<()> {
    let bundle = STANDARD.encode(fs::read(folder.join("tls.crt"))?);
    for mut registration in manifests("deploy/registrations.yaml")? {
        for hook in registration["webhooks"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            let path = text(&hook["clientConfig"]["service"]["path"]);
            let url = format!("https://127.0.0.1:{port}{path}");
            hook["clientConfig"] = json!({"url": url, "caBundle": bundle});
        }
        let kind = text(&registration["kind"]).to_lowercase();
        let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}s");
        send(client, "POST", &path, &registration).await?;
    }
    Ok(())
}

async fn start_webhook(hook: Hook, port: u16, folder: &Path) -> Result<Child> {
    let line = match hook {
        Hook::Ours => format!(
            "{} --host=127.0.0.1 --port={port} --health-port=0 --cert-dir=. --drain-seconds=0",
            binary("admitkit-webhook")
        ),
        Hook::Python => format!("python3 {} {port} .", Hook::python_program()),
    };
    let webhook = spawn(&line, folder)?;
    until(Duration::from_millis(10), async || {
        TcpStream::connect(("127.0.0.1", port)).await.is_ok()
    })
    .await?;
    Ok(webhook)
}
