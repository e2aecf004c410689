//! The serving certificate, which follows its files.
//!
//! The files are read at each handshake. That costs far less than the handshake, and needs no
//! watcher that a Secret volume's symlink swap could mislead.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
    server::{ClientHello, ResolvesServerCert, danger::ClientCertVerifier},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use crate::error::with_causes;

const CHAIN_FILE: &str = "tls.crt";
const KEY_FILE: &str = "tls.key";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    #[error("{0} is not PEM")]
    Decode(&'static str, #[source] pem::Error),
    #[error("{CHAIN_FILE} and {KEY_FILE} are no usable pair")]
    Pair(#[from] rustls::Error),
    #[error("{CHAIN_FILE} holds no X.509 certificate")]
    Parse,
    #[error("{CHAIN_FILE} has expired or is not valid yet")]
    OutOfDate,
}

#[derive(Debug)]
pub struct Certificate {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    served: Loaded,
    /// This is kept so that a bad file is logged once, and not at each handshake.
    complaint: Option<String>,
}

/// One version of the two files.
#[derive(Debug)]
struct Loaded {
    chain_text: Vec<u8>,
    key: Arc<CertifiedKey>,
    expiry: i64,
    was_valid: bool,
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which the API server does not require"
)]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>, Error> {
    let path = folder.join(name);
    fs::read(&path).map_err(|error| Error::Read(path, error))
}

impl Loaded {
    fn new(chain_text: Vec<u8>, folder: &Path) -> Result<Self, Error> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&chain_text)
            .collect::<Result<_, _>>()
            .map_err(|error| Error::Decode(CHAIN_FILE, error))?;
        let key = PrivateKeyDer::from_pem_slice(&read(folder, KEY_FILE)?)
            .map_err(|error| Error::Decode(KEY_FILE, error))?;
        let leaf = chain.first().ok_or(Error::Parse)?;
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf).map_err(|_| Error::Parse)?;
        let validity = leaf.validity().clone();
        Ok(Self {
            chain_text,
            key: Arc::new(CertifiedKey::from_der(chain, key, &provider())?),
            expiry: validity.not_after.timestamp(),
            was_valid: validity.is_valid(),
        })
    }
}

impl Certificate {
    /// The first certificate is served even if it is out of date, since there is no better one.
    pub fn load(folder: &Path) -> Result<Self, Error> {
        let served = Loaded::new(read(folder, CHAIN_FILE)?, folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            state: Mutex::new(State {
                served,
                complaint: None,
            }),
        })
    }

    pub fn acceptor(self: Arc<Self>, clients: Arc<dyn ClientCertVerifier>) -> TlsAcceptor {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("ring has suites for TLS 1.2 and 1.3")
            .with_client_cert_verifier(clients)
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Arc::new(config).into()
    }

    /// When the served certificate expires, in seconds since 1970.
    pub fn expiry(&self) -> i64 {
        self.refreshed().served.expiry
    }

    /// The state after a look at the files.
    fn refreshed(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let complaint = self
            .reload(&mut state.served)
            .err()
            .map(|error| with_causes(&error));
        if complaint.is_some() && complaint != state.complaint {
            tracing::warn!(error = complaint, "keeping the old certificate");
        }
        state.complaint = complaint;
        state
    }

    fn reload(&self, served: &mut Loaded) -> Result<(), Error> {
        let chain_text = read(&self.folder, CHAIN_FILE)?;
        if chain_text == served.chain_text {
            return Ok(());
        }
        let loaded = Loaded::new(chain_text, &self.folder)?;
        if !loaded.was_valid {
            return Err(Error::OutOfDate);
        }
        tracing::info!(expiry = loaded.expiry, "serving a new certificate");
        *served = loaded;
        Ok(())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.refreshed().served.key.clone())
    }
}
