//! The real binary, on sockets.

use std::{fs, os::unix::fs::symlink, path::Path, process::Stdio};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};
use reqwest::{Client, ClientBuilder, Response, Version, tls};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::router::{VALIDATE_GCP, review};

struct Server {
    process: Child,
    log: Lines<BufReader<ChildStdout>>,
    reviews: String,
    operations: String,
    authority: CertifiedIssuer<'static, KeyPair>,
    folder: tempfile::TempDir,
}

/// A certificate that expires in the given year, its key, and its DER.
fn issue(authority: &CertifiedIssuer<'static, KeyPair>, year: i32) -> (String, String, Vec<u8>) {
    let (mut params, key) = (
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(),
        KeyPair::generate().unwrap(),
    );
    params.not_after = date_time_ymd(year, 1, 1);
    let certificate = params.signed_by(&key, authority).unwrap();
    (
        certificate.pem(),
        key.serialize_pem(),
        certificate.der().to_vec(),
    )
}

/// Swaps both files at once, as a Secret volume does.
fn project(folder: &Path, certificate: &str, key: &str) {
    let version = tempfile::tempdir_in(folder).unwrap().keep();
    fs::write(version.join("tls.crt"), certificate).unwrap();
    fs::write(version.join("tls.key"), key).unwrap();
    symlink(version, folder.join("..new")).unwrap();
    fs::rename(folder.join("..new"), folder.join("..data")).unwrap();
}

impl Server {
    async fn start(drain_seconds: u8) -> Self {
        #[allow(deprecated, reason = "ring is the only provider in this build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "authority");
        let (authority, folder) = (
            CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(),
            tempfile::tempdir().unwrap(),
        );
        let (certificate, key, _) = issue(&authority, 2100);
        project(folder.path(), &certificate, &key);
        for name in ["tls.crt", "tls.key"] {
            symlink(Path::new("..data").join(name), folder.path().join(name)).unwrap();
        }

        let mut command = Command::new(env!("CARGO_BIN_EXE_admitkit-webhook"));
        command
            .args([
                "--kinds=GCPManagedCluster",
                "--host=127.0.0.1",
                "--port=0",
                "--health-port=0",
                "--cert-dir",
            ])
            .arg(folder.path());
        let mut process = command
            .arg(format!("--drain-seconds={drain_seconds}"))
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let log = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut server = Self {
            process,
            log,
            reviews: String::new(),
            operations: String::new(),
            authority,
            folder,
        };
        let serving = server.logged("serving").await;
        server.reviews = format!("https://127.0.0.1:{}{VALIDATE_GCP}", serving["port"]);
        server.operations = format!("http://127.0.0.1:{}", serving["health_port"]);
        server
    }

    async fn logged(&mut self, message: &str) -> Value {
        loop {
            let line: Value =
                serde_json::from_str(&self.log.next_line().await.unwrap().expect("the log ended"))
                    .unwrap();
            if line["message"] == message {
                return line;
            }
        }
    }

    fn client(&self) -> ClientBuilder {
        Client::builder()
            .no_proxy()
            .tls_info(true)
            .tls_certs_only([tls::Certificate::from_der(self.authority.der()).unwrap()])
    }

    async fn ask(&self, client: &Client) -> Response {
        let request = client
            .post(&self.reviews)
            .json(&review("CREATE", &json!({}), &Value::Null));
        request.send().await.unwrap().error_for_status().unwrap()
    }

    /// What a new connection gets.
    async fn certificate(&self) -> Vec<u8> {
        let response = self.ask(&self.client().build().unwrap()).await;
        response
            .extensions()
            .get::<tls::TlsInfo>()
            .unwrap()
            .peer_certificate()
            .unwrap()
            .to_vec()
    }

    async fn get(&self, path: &str) -> Response {
        self.client()
            .build()
            .unwrap()
            .get(format!("{}{path}", self.operations))
            .send()
            .await
            .unwrap()
    }

    fn terminate(&self) {
        kill_process(
            Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap(),
            Signal::TERM,
        )
        .unwrap();
    }
}

#[tokio::test]
async fn speaks_both_versions_of_tls_and_of_http() {
    let server = Server::start(0).await;
    for tls in [tls::Version::TLS_1_2, tls::Version::TLS_1_3] {
        let client = || server.client().tls_version_min(tls).tls_version_max(tls);
        assert_eq!(
            server.ask(&client().build().unwrap()).await.version(),
            Version::HTTP_2
        );
        assert_eq!(
            server
                .ask(&client().http1_only().build().unwrap())
                .await
                .version(),
            Version::HTTP_11
        );
    }
}

#[tokio::test]
async fn serves_each_rotated_certificate_with_no_failed_request() {
    let server = Server::start(0).await;
    let rotations = async {
        for _ in 0..20 {
            let (certificate, key, der) = issue(&server.authority, 2101);
            project(server.folder.path(), &certificate, &key);
            assert_eq!(server.certificate().await, der);
        }
    };
    let bystanders = futures::future::join_all((0..4).map(async |_| {
        for _ in 0..20 {
            server.certificate().await;
        }
    }));
    tokio::join!(rotations, bystanders);
    let metrics = server.get("/metrics").await.text().await.unwrap();
    assert!(
        metrics.contains("admitkit_webhook_certificate_expiry_timestamp_seconds 4133980800\n"),
        "{metrics}"
    );
    assert!(
        metrics.contains(
            r#"reviews_total{kind="GCPManagedCluster",hook="validate",operation="create",verdict="allowed"} 100"#
        ),
        "{metrics}"
    );
}

#[tokio::test]
async fn keeps_the_old_certificate_over_a_bad_one() {
    let mut server = Server::start(0).await;
    let old = server.certificate().await;
    let (good, other, expired) = (
        issue(&server.authority, 2101),
        issue(&server.authority, 2101),
        issue(&server.authority, 2001),
    );
    for (certificate, key, cause) in [
        ("", &*good.1, "no X.509"),
        (&good.0, &other.1, "no usable pair"),
        (&expired.0, &expired.1, "expired"),
    ] {
        project(server.folder.path(), certificate, key);
        assert_eq!(server.certificate().await, old);
        let complaint = server.logged("keeping the old certificate").await;
        assert!(
            complaint["error"].as_str().unwrap().contains(cause),
            "{complaint}"
        );
    }
}

#[tokio::test]
async fn goes_on_serving_while_it_drains() {
    let mut server = Server::start(100).await;
    let client = server.client().http1_only().build().unwrap();
    assert_eq!(server.ask(&client).await.headers().get("connection"), None);
    server.terminate();
    server.logged("draining").await;
    assert_eq!(server.get("/readyz").await.status(), 503);
    for _ in 0..2 {
        assert_eq!(server.ask(&client).await.headers()["connection"], "close");
    }
}

#[tokio::test]
async fn finishes_a_review_that_is_under_way_and_then_exits() {
    let mut server = Server::start(0).await;
    let mut roots = rustls::RootCertStore::empty();
    roots.add(server.authority.der().clone()).unwrap();
    #[allow(deprecated, reason = "the provider is installed above")]
    let tls = rustls::ClientConfig::builder()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let address = reqwest::Url::parse(&server.reviews)
        .unwrap()
        .authority()
        .to_owned();
    let stream = tokio::net::TcpStream::connect(address).await.unwrap();
    let stream = tokio_rustls::TlsConnector::from(std::sync::Arc::new(tls))
        .connect("127.0.0.1".try_into().unwrap(), stream);
    let mut stream = BufReader::new(stream.await.unwrap()).lines();

    let body = review("CREATE", &json!({}), &Value::Null).to_string();
    let head = format!(
        "POST {VALIDATE_GCP} HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: {}\r\n",
        body.len()
    );
    stream
        .get_mut()
        .write_all(format!("{head}Expect: 100-continue\r\n\r\n").as_bytes())
        .await
        .unwrap();
    assert_eq!(
        stream.next_line().await.unwrap().unwrap(),
        "HTTP/1.1 100 Continue"
    );
    server.terminate();
    server.logged("closing").await;

    stream.get_mut().write_all(body.as_bytes()).await.unwrap();
    assert_eq!(stream.next_line().await.unwrap().unwrap(), "");
    assert_eq!(
        stream.next_line().await.unwrap().unwrap(),
        "HTTP/1.1 200 OK"
    );
    assert!(server.process.wait().await.unwrap().success());
}
