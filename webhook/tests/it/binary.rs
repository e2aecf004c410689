//! Runs the real binary on loopback, with the kinds that need no cluster to start.

use std::{process::Stdio, sync::Arc};

use reqwest::{Client, ClientBuilder, Response, tls};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
    process::{Child, ChildStdout, Command},
    sync::mpsc,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{
    authority::{Authority, mount},
    requests::{VALIDATE_GCP, empty_create},
};

/// The server gets this few descriptors, so that a test can use them up with its own.
pub const DESCRIPTORS: usize = 256;

pub struct Server {
    pub process: Child,
    pub authority: Authority,
    pub folder: tempfile::TempDir,
    /// The address for reviews.
    pub reviews: String,
    /// The address for probes and metrics.
    pub operations: String,
    log: mpsc::UnboundedReceiver<Value>,
}

impl Server {
    /// Starts in a folder that has its certificate and, as `ca.crt`, its authority's.
    pub async fn start(flags: &[&str]) -> Self {
        #[allow(deprecated, reason = "ring is the only provider in this build")]
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
        let authority = Authority::new();
        let folder = tempfile::tempdir().unwrap();
        let issued = authority.issue("server", 2100);
        mount(folder.path(), &issued.pem, &issued.key_pem);
        std::fs::write(folder.path().join("ca.crt"), authority.pem()).unwrap();

        let mut process = Command::new("sh")
            .args([
                "-c",
                &format!("ulimit -n {DESCRIPTORS} && exec \"$@\""),
                "sh",
            ])
            .arg(env!("CARGO_BIN_EXE_admitkit-webhook"))
            .arg("--kinds=GCPManagedCluster,MachineDeployment")
            .args([
                "--host=127.0.0.1",
                "--port=0",
                "--health-port=0",
                "--cert-dir=.",
            ])
            .args(flags)
            .current_dir(&folder)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut server = Self {
            log: follow(process.stdout.take().unwrap()),
            process,
            authority,
            folder,
            reviews: String::new(),
            operations: String::new(),
        };
        let serving = server.logged("serving").await;
        server.reviews = format!("127.0.0.1:{}", serving["port"]);
        server.operations = format!("127.0.0.1:{}", serving["health_port"]);
        server
    }

    /// Waits for the next line of the log that has this message.
    pub async fn logged(&mut self, message: &str) -> Value {
        loop {
            let line = self.log.recv().await.expect("the log has ended");
            if line["message"] == message {
                return line;
            }
        }
    }

    pub fn client(&self) -> ClientBuilder {
        let authority = tls::Certificate::from_der(&self.authority.der()).unwrap();
        Client::builder()
            .no_proxy()
            .tls_info(true)
            .tls_certs_only([authority])
    }

    pub async fn post(
        &self,
        client: &Client,
        path: &str,
        body: String,
    ) -> reqwest::Result<Response> {
        let request = client.post(format!("https://{}{path}", self.reviews));
        let request = request
            .header("content-type", "application/json")
            .body(body);
        request.send().await?.error_for_status()
    }

    /// Sends a small review.
    pub async fn ask(&self, client: ClientBuilder) -> reqwest::Result<Response> {
        self.post(&client.build()?, VALIDATE_GCP, empty_create().to_string())
            .await
    }

    /// Asks the plain port.
    pub async fn get(&self, path: &str) -> Response {
        let client = self.client().build().unwrap();
        client
            .get(format!("http://{}{path}", self.operations))
            .send()
            .await
            .unwrap()
    }

    /// A connection that has agreed on `protocol`, and has sent nothing.
    pub async fn connect(&self, protocol: &str) -> TlsStream<TcpStream> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.authority.der()).unwrap();
        #[allow(deprecated, reason = "the provider is installed at the start")]
        let mut config = rustls::ClientConfig::builder()
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![protocol.into()];
        let stream = TcpStream::connect(&self.reviews).await.unwrap();
        let name = "127.0.0.1".try_into().unwrap();
        TlsConnector::from(Arc::new(config))
            .connect(name, stream)
            .await
            .unwrap()
    }

    pub fn terminate(&self) {
        let id = Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap();
        kill_process(id, Signal::TERM).unwrap();
    }
}

/// Reads the log all the time, since a full pipe would stop the server.
fn follow(output: ChildStdout) -> mpsc::UnboundedReceiver<Value> {
    let (sender, receiver) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let mut lines = BufReader::new(output).lines();
        while let Ok(Some(line)) = lines.next_line().await
            && sender.send(serde_json::from_str(&line).unwrap()).is_ok()
        {}
    });
    receiver
}
