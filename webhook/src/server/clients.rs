//! Who may send reviews.
//!
//! Nothing in a review shows that it came from the API server. Only a client certificate does, and
//! the API server sends none unless its admin has given it one.

use std::{path::Path, sync::Arc};

use rustls::{
    RootCertStore, ServerConnection,
    pki_types::{
        CertificateDer,
        pem::{self, PemObject},
    },
    server::{VerifierBuilderError, WebPkiClientVerifier, danger::ClientCertVerifier},
};

use super::{certificate::provider, options::Options};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read it as PEM")]
    Read(#[from] pem::Error),
    #[error("it holds something that is no X.509 certificate")]
    Parse(#[from] rustls::Error),
    #[error("it holds no certificate")]
    Empty(#[from] VerifierBuilderError),
}

pub struct Clients {
    /// This checks the signature, during the handshake.
    pub verifier: Arc<dyn ClientCertVerifier>,
    /// The allowed common names. Any is allowed if there are none.
    names: Vec<String>,
}

impl Clients {
    pub fn load(options: &Options) -> Result<Self, Error> {
        let verifier = match &options.client_ca_file {
            Some(file) => signed_by(file)?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        Ok(Self {
            verifier,
            names: options.client_names.clone(),
        })
    }

    /// Whether the client of a finished handshake has an allowed name.
    pub fn admit(&self, connection: &ServerConnection) -> bool {
        self.names.is_empty()
            || common_name(connection).is_some_and(|name| self.names.contains(&name))
    }
}

fn signed_by(file: &Path) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    let mut authorities = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        authorities.add(certificate?)?;
    }
    Ok(WebPkiClientVerifier::builder_with_provider(authorities.into(), provider()).build()?)
}

fn common_name(connection: &ServerConnection) -> Option<String> {
    let leaf = connection.peer_certificates()?.first()?;
    let (_, leaf) = x509_parser::parse_x509_certificate(leaf).ok()?;
    // Of several, Go takes the last, and so that is the one that the cluster's signer has checked.
    let name = leaf.subject().iter_common_name().last()?;
    name.as_str().ok().map(str::to_owned)
}
