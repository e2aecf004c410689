//! The command lines of the baseline's etcd and API server, and the ways to wait for them.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::KubeConfigOptions;
use serde_json::json;
use tokio::process::Child;

use crate::{
    Result,
    workspace::{Workspace, free_port, spawn},
};

/// envtest asks this often whether something is ready.
pub const POLL: Duration = Duration::from_millis(100);

const SERVER_FLAGS: [&str; 10] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
    "--token-auth-file=tokens",
    "--service-cluster-ip-range=10.0.0.0/24",
    "--service-account-issuer=https://127.0.0.1",
    "--authorization-mode=RBAC",
    "--allow-privileged=true",
];

pub async fn until(period: Duration, mut holds: impl AsyncFnMut() -> bool) -> Result<()> {
    let start = Instant::now();
    while !holds().await {
        if start.elapsed() > Duration::from_mins(1) {
            return Err("the baseline did not start".into());
        }
        tokio::time::sleep(period).await;
    }
    Ok(())
}

pub async fn answers(client: &kube::Client, path: &str) -> bool {
    let request = http::Request::get(path).body(Vec::new());
    let request = request.expect("the path is a valid URI");
    client.request_text(request).await.is_ok()
}

/// Writes `tls.crt` and `tls.key`, on envtest's curve, and gives the certificate.
pub fn certificate(folder: &Path) -> Result<String> {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let parameters = rcgen::CertificateParams::new(["127.0.0.1".to_owned()])?;
    let certificate = parameters.self_signed(&key)?.pem();
    fs::write(folder.join("tls.key"), key.serialize_pem())?;
    fs::write(folder.join("tls.pub"), key.public_key_pem())?;
    fs::write(folder.join("tls.crt"), &certificate)?;
    Ok(certificate)
}

/// Starts an etcd, and gives it with its URL once it is healthy.
pub async fn start_etcd(
    workspace: &Workspace,
    folder: &Path,
    flags: &str,
) -> Result<(Child, String)> {
    let url = format!("http://127.0.0.1:{}", free_port()?);
    let line = format!(
        "{} --listen-client-urls={url} --advertise-client-urls={url} \
         --listen-peer-urls=http://127.0.0.1:{} {flags}",
        workspace.etcd.display(),
        free_port()?
    );
    let etcd = spawn(&line, folder)?;
    until(POLL, async || {
        let reply = reqwest::get(format!("{url}/health")).await;
        reply.is_ok_and(|reply| reply.status().is_success())
    })
    .await?;
    Ok((etcd, url))
}

/// The API server's command line but for the accounts' keys, and an admin's client for it.
pub async fn prepare_server(
    workspace: &Workspace,
    folder: &Path,
    etcd_url: &str,
) -> Result<(String, kube::Client)> {
    let port = free_port()?;
    // The folder's name is random, and only we know it.
    let token = folder.file_name().unwrap_or_default().to_string_lossy();
    fs::write(
        folder.join("tokens"),
        format!("{token},admin,admin,system:masters"),
    )?;
    let cluster = json!({
        "server": format!("https://127.0.0.1:{port}"),
        "certificate-authority-data": STANDARD.encode(certificate(folder)?),
    });
    let kubeconfig = json!({
        "clusters": [{"name": "a", "cluster": cluster}],
        "users": [{"name": "a", "user": {"token": token}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    });
    fs::write(folder.join("kubeconfig"), kubeconfig.to_string())?;

    let kubeconfig = serde_json::from_value(kubeconfig)?;
    let options = KubeConfigOptions::default();
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    let line = format!(
        "{} --secure-port={port} --etcd-servers={etcd_url} {}",
        workspace.api_server.display(),
        SERVER_FLAGS.join(" ")
    );
    Ok((line, admitkit_webhook::direct_client(&config)?))
}
