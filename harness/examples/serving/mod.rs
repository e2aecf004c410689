//! What the example servers share: HTTPS, and the envelope of an answer.

use std::{error::Error, fs, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// When the certificate is read again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reload {
    /// Each connection gets the certificate that is in the folder then.
    Always,
    #[allow(dead_code, reason = "only one of the examples has this fault")]
    Never,
}

fn acceptor(folder: &Path) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_slice_iter(&fs::read(folder.join("tls.crt"))?)
        .collect::<std::result::Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_file(folder.join("tls.key"))?;
    #[allow(deprecated, reason = "ring is the only provider in this build")]
    let config = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(std::sync::Arc::new(config).into())
}

/// Serves HTTPS on loopback, with the certificate in `folder`.
pub async fn serve(router: axum::Router, port: u16, folder: &Path, reload: Reload) -> Result<()> {
    let mut tls = acceptor(folder)?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        if reload == Reload::Always {
            tls = acceptor(folder).unwrap_or(tls);
        }
        let (handshake, service) = (tls.accept(stream), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move {
            if let Ok(stream) = handshake.await {
                let _ = hyper::server::conn::http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service)
                    .await;
            }
        });
    }
}

/// Answers with a JSON Patch, which may be empty, or with a refusal.
pub fn answer(
    review: &Value,
    verdict: std::result::Result<Vec<Value>, String>,
) -> axum::Json<Value> {
    let mut response = match verdict {
        Ok(patch) if patch.is_empty() => json!({"allowed": true}),
        Ok(patch) => {
            let encoded = STANDARD.encode(json!(patch).to_string());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": encoded})
        }
        Err(message) => json!({"allowed": false, "status": {"code": 403, "message": message}}),
    };
    response["uid"] = review["request"]["uid"].clone();
    axum::Json(
        json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}),
    )
}
