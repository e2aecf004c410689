//! The baseline: a control plane that starts and stops step by step as Go's envtest does.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use admitkit_tests::{ROOT, send};
use base64::{Engine, engine::general_purpose::STANDARD};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{process::Child, time::sleep};

use crate::{
    Result,
    workspace::{Workspace, binary, free_port, spawn},
};

const POLL: Duration = Duration::from_millis(100);

pub struct Stock {
    pub client: kube::Client,
    /// In the order in which they stop.
    children: Vec<Child>,
    _folder: tempfile::TempDir,
}

async fn until(period: Duration, mut holds: impl AsyncFnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    while !holds().await {
        if start.elapsed() > Duration::from_mins(1) {
            return Err("the baseline did not start".into());
        }
        sleep(period).await;
    }
    Ok(())
}

/// Writes `tls.crt` and `tls.key`, on envtest's curve, and gives the certificate.
pub fn certificate(folder: &Path) -> Result<String> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let certificate = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])?
        .self_signed(&key)?
        .pem();
    fs::write(folder.join("tls.key"), key.serialize_pem())?;
    fs::write(folder.join("tls.pub"), key.public_key_pem())?;
    fs::write(folder.join("tls.crt"), &certificate)?;
    Ok(certificate)
}

/// The API server's command line but for etcd and account keys, and a client for it.
async fn server(workspace: &Workspace, folder: &Path) -> Result<(String, kube::Client)> {
    let (port, authority) = (free_port()?, STANDARD.encode(certificate(folder)?));
    let token = folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    fs::write(
        folder.join("tokens"),
        format!("{token},admin,admin,system:masters"),
    )?;
    let kubeconfig = json!({
        "clusters": [{"name": "a", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": authority}}],
        "users": [{"name": "a", "user": {"token": token}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    });
    fs::write(folder.join("kubeconfig"), kubeconfig.to_string())?;
    let mut config = kube::Config::from_custom_kubeconfig(
        serde_json::from_value(kubeconfig)?,
        &kube::config::KubeConfigOptions::default(),
    )
    .await?;
    config.default_retry = false;
    let line = format!(
        "{} --secure-port={port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
         --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens --service-cluster-ip-range=10.0.0.0/24 \
         --service-account-issuer=https://127.0.0.1 --authorization-mode=RBAC --allow-privileged=true",
        workspace.api_server.display()
    );
    Ok((line, config.try_into()?))
}

async fn answers(client: &kube::Client, path: &str) -> bool {
    client
        .request_text(
            http::Request::get(path)
                .body(Vec::new())
                .unwrap_or_default(),
        )
        .await
        .is_ok()
}

/// kube-apiserver's own time to its first answer, on an etcd that is already up.
pub async fn first_answer(workspace: &Workspace) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    let (port, peer) = (free_port()?, free_port()?);
    let urls = format!(
        "--listen-client-urls=http://127.0.0.1:{port} --advertise-client-urls=http://127.0.0.1:{port} --listen-peer-urls=http://127.0.0.1:{peer}"
    );
    let mut etcd = spawn(
        &format!("{} {urls} --unsafe-no-fsync", workspace.etcd.display()),
        folder.path(),
    )?;
    until(POLL, async || {
        reqwest::get(format!("http://127.0.0.1:{port}/health"))
            .await
            .is_ok()
    })
    .await?;
    let (line, client) = server(workspace, folder.path()).await?;
    let keys = "--service-account-signing-key-file=tls.key --service-account-key-file=tls.pub";
    let start = Instant::now();
    let mut server = spawn(
        &format!("env GOGC=400 {line} {keys} --etcd-servers=http://127.0.0.1:{port}"),
        folder.path(),
    )?;
    until(Duration::from_millis(5), async || {
        answers(&client, "/version").await
    })
    .await?;
    let elapsed = start.elapsed();
    tokio::try_join!(server.kill(), etcd.kill())?;
    Ok(elapsed)
}

fn manifests(file: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&fs::read_to_string(format!(
        "{ROOT}/webhook/{file}"
    ))?)?)
}

impl Stock {
    pub async fn start(workspace: &Workspace, more_crds: &[Value]) -> Result<Self> {
        let temporary = tempfile::tempdir()?;
        let folder = temporary.path();
        let (etcd, port, peer) = (workspace.etcd.display(), free_port()?, free_port()?);
        spawn(&format!("{etcd} --help"), folder)?.wait().await?;
        let url = format!("http://127.0.0.1:{port}");
        let etcd = spawn(
            &format!(
                "{etcd} --listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls=http://127.0.0.1:{peer}"
            ),
            folder,
        )?;
        until(POLL, async || {
            reqwest::get(format!("{url}/health"))
                .await
                .is_ok_and(|reply| reply.status().is_success())
        })
        .await?;

        spawn(
            &format!("{} --help", workspace.api_server.display()),
            folder,
        )?
        .wait()
        .await?;
        spawn("openssl genrsa -out accounts.key 2048", folder)?
            .wait()
            .await?;
        let (line, client) = server(workspace, folder).await?;
        let keys = "--service-account-signing-key-file=accounts.key --service-account-key-file=accounts.key";
        let server = spawn(
            &format!(
                "{line} {keys} --etcd-servers={url} --disable-admission-plugins=ServiceAccount"
            ),
            folder,
        )?;
        until(POLL, async || answers(&client, "/healthz").await).await?;
        until(POLL, async || {
            answers(&client, "/api/v1/namespaces/default").await
        })
        .await?;

        let crds = [&manifests("crds.yaml")?[..], more_crds].concat();
        for crd in &crds {
            send(
                &client,
                "POST",
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                crd,
            )
            .await?;
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for spec in crds.iter().map(|crd| &crd["spec"]) {
            let path = format!(
                "/apis/{}/{}",
                text(&spec["group"]),
                text(&spec["versions"][0]["name"])
            );
            until(POLL, async || answers(&client, &path).await).await?;
        }
        let (port, bundle) = (
            free_port()?,
            STANDARD.encode(fs::read(folder.join("tls.crt"))?),
        );
        for mut registration in manifests("deploy/registrations.yaml")? {
            for hook in registration["webhooks"]
                .as_array_mut()
                .into_iter()
                .flatten()
            {
                let url = format!(
                    "https://127.0.0.1:{port}{}",
                    text(&hook["clientConfig"]["service"]["path"])
                );
                hook["clientConfig"] = json!({"url": url, "caBundle": bundle});
            }
            let path = format!(
                "/apis/admissionregistration.k8s.io/v1/{}s",
                text(&registration["kind"]).to_lowercase()
            );
            send(&client, "POST", &path, &registration).await?;
        }
        let flags = format!(
            "--host=127.0.0.1 --port={port} --health-port=0 --cert-dir=. --drain-seconds=0"
        );
        let webhook = spawn(&format!("{} {flags}", binary("admitkit-webhook")), folder)?;
        until(Duration::from_millis(10), async || {
            tokio::net::TcpStream::connect(("127.0.0.1", port))
                .await
                .is_ok()
        })
        .await?;
        Ok(Self {
            client,
            children: vec![webhook, server, etcd],
            _folder: temporary,
        })
    }

    pub async fn stop(self) -> Result<()> {
        drop(self.client);
        for mut child in self.children {
            kill_process(
                child
                    .id()
                    .and_then(|id| Pid::from_raw(id.cast_signed()))
                    .ok_or("a process has died")?,
                Signal::TERM,
            )?;
            child.wait().await?;
        }
        Ok(())
    }
}
