//! The serving certificate, which follows its files.
//!
//! The files are read at each handshake. That costs far less than the handshake, and needs no watcher that a Secret
//! volume's symlink swap could mislead.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use crate::causes;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    #[error("{0} is not PEM")]
    Decode(&'static str, #[source] pem::Error),
    #[error("tls.crt and tls.key are no usable pair")]
    Pair(#[from] rustls::Error),
    #[error("tls.crt holds no X.509 certificate")]
    Parse,
    #[error("tls.crt has expired or is not valid yet")]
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
    /// Kept so that a bad file is logged once, and not at each handshake.
    complaint: Option<String>,
}

#[derive(Debug)]
struct Loaded {
    chain: Vec<u8>,
    key: Arc<CertifiedKey>,
    expiry: i64,
    was_valid: bool,
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which the API server does not require"
)]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>, Error> {
    let path = folder.join(name);
    fs::read(&path).map_err(|error| Error::Read(path, error))
}

impl Loaded {
    fn new(chain: Vec<u8>, folder: &Path) -> Result<Self, Error> {
        let certificates = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>();
        let certificates = certificates.map_err(|error| Error::Decode("tls.crt", error))?;
        let key = PrivateKeyDer::from_pem_slice(&read(folder, "tls.key")?)
            .map_err(|e| Error::Decode("tls.key", e))?;
        let leaf = certificates
            .first()
            .and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
        let validity = leaf.ok_or(Error::Parse)?.1.validity().clone();
        let key = Arc::new(CertifiedKey::from_der(certificates, key, &provider())?);
        Ok(Self {
            chain,
            key,
            expiry: validity.not_after.timestamp(),
            was_valid: validity.is_valid(),
        })
    }
}

impl Certificate {
    pub fn load(folder: &Path) -> Result<Self, Error> {
        let served = Loaded::new(read(folder, "tls.crt")?, folder)?;
        Ok(Self {
            folder: folder.to_owned(),
            state: Mutex::new(State {
                served,
                complaint: None,
            }),
        })
    }

    pub fn acceptor(self: Arc<Self>) -> TlsAcceptor {
        let mut config = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring has suites for TLS 1.2 and 1.3")
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Arc::new(config).into()
    }

    /// When the served certificate expires, in seconds since 1970.
    pub fn expiry(&self) -> i64 {
        self.current(|served| served.expiry)
    }

    fn current<T>(&self, pick: impl FnOnce(&Loaded) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let complaint = self
            .reload(&mut state.served)
            .err()
            .map(|error| causes(&error));
        if complaint.is_some() && complaint != state.complaint {
            tracing::warn!(error = complaint, "keeping the old certificate");
        }
        state.complaint = complaint;
        pick(&state.served)
    }

    fn reload(&self, served: &mut Loaded) -> Result<(), Error> {
        let chain = read(&self.folder, "tls.crt")?;
        if chain != served.chain {
            *served = Some(Loaded::new(chain, &self.folder)?)
                .filter(|new| new.was_valid)
                .ok_or(Error::OutOfDate)?;
            tracing::info!(expiry = served.expiry, "serving a new certificate");
        }
        Ok(())
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current(|served| served.key.clone()))
    }
}
