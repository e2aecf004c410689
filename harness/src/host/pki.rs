//! A certificate authority for one run. Its key never leaves memory.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer},
};

pub use rcgen::Error;

/// Issues every certificate of a run.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key.
pub struct Identity {
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

/// Makes sure that the process has a crypto provider.
///
/// reqwest panics without one, and a library's users never pass through our `main`.
pub fn install_provider() {
    if provider().install_default().is_err() {
        tracing::trace!("a crypto provider is installed already");
    }
}

/// The cryptography of all our connections.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which a test's connections do not need"
)]
pub fn provider() -> CryptoProvider {
    use rustls::crypto::ring::{default_provider, kx_group};
    // The default order starts with P-384, which costs each new connection a millisecond.
    CryptoProvider {
        kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1],
        ..default_provider()
    }
}

/// A new key on P-256, for which Go has assembly.
///
/// The API server checks a client's certificate in each request, and on rcgen's default curve that
/// takes longer than the request itself.
pub fn key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

fn params(common_name: &str, hosts: Vec<String>) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    Ok(params)
}

impl Authority {
    pub fn new() -> Result<Self, Error> {
        let mut params = params("admitkit authority", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        CertifiedIssuer::self_signed(params, key()?).map(Self)
    }

    /// The authority's own certificate, for others to trust.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// The same certificate, in the form that rustls takes.
    pub fn der(&self) -> CertificateDer<'static> {
        self.0.der().clone()
    }

    /// A server's identity, good for loopback and for `hosts`.
    pub fn server(&self, hosts: impl IntoIterator<Item = String>) -> Result<Identity, Error> {
        let hosts = ["localhost", "127.0.0.1", "::1"]
            .map(str::to_owned)
            .into_iter()
            .chain(hosts)
            .collect();
        self.issue(
            params("admitkit server", hosts)?,
            ExtendedKeyUsagePurpose::ServerAuth,
        )
    }

    /// The identity by which the API server knows a user and their group.
    pub fn client(&self, user: &str, group: &str) -> Result<Identity, Error> {
        let mut params = params(user, Vec::new())?;
        params
            .distinguished_name
            .push(DnType::OrganizationName, group);
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(
        &self,
        mut params: CertificateParams,
        usage: ExtendedKeyUsagePurpose,
    ) -> Result<Identity, Error> {
        params.extended_key_usages = vec![usage];
        // Python's default verification, from 3.13 on, wants this.
        params.use_authority_key_identifier_extension = true;
        let key = key()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.0)?,
            key,
        })
    }
}

impl Identity {
    /// Serves TLS under this identity.
    pub fn acceptor(&self) -> Result<tokio_rustls::TlsAcceptor, rustls::Error> {
        let chain = vec![CertificateDer::clone(self.certificate.der())];
        let key = PrivateKeyDer::Pkcs8(self.key.serialize_der().into());
        let mut config = rustls::ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        // The API server speaks this to a Service, and its HTTP/2 client costs more for each call.
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Arc::new(config).into())
    }
}
