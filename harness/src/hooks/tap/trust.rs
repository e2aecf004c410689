//! Which certificates the tap accepts from a webhook.

use std::{io, sync::Arc};

use reqwest::Url;
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tokio_rustls::TlsConnector;

use crate::{hooks::destination::Destination, host::pki};

type Certificate = CertificateDer<'static>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    /// Any certificate will do, since the webhook has one that the harness knows nothing of.
    Any,
    /// The harness issued the certificate, or the API server would accept it in production.
    Known {
        harness: Certificate,
        /// The hook's `caBundle`.
        bundle: Vec<Certificate>,
        /// The name that production would dial.
        host: String,
    },
}

impl Trust {
    pub fn known(harness: &Certificate, destination: &Destination) -> Self {
        let address = destination.address();
        Self::Known {
            harness: harness.clone(),
            bundle: destination.authorities(),
            host: address.as_ref().map(bare_host).unwrap_or_default(),
        }
    }

    /// Checks a server's certificate, which comes first, and its intermediates.
    pub fn check(&self, chain: &[CertificateDer<'_>]) -> Result<(), Error> {
        let Self::Known {
            harness,
            bundle,
            host,
        } = self
        else {
            return Ok(());
        };
        let (leaf, intermediates) = chain.split_first().ok_or(Error::NoCertificatesPresented)?;
        let parsed = ParsedCertificate::try_from(leaf)?;
        // The harness issues only to this run's servers, so the name in it does not matter.
        if check_issuer(&parsed, intermediates, std::slice::from_ref(harness)).is_ok() {
            return Ok(());
        }
        // Go accepts a self-signed certificate that is itself in the bundle, and rustls does not.
        if !bundle.iter().any(|trusted| trusted == leaf) {
            check_issuer(&parsed, intermediates, bundle)?;
        }
        verify_server_name(&parsed, &server_name(host).map_err(Error::General)?)
    }

    /// The settings of a client with this trust. It speaks HTTP/1.1, as the API server does to a
    /// Service.
    pub fn into_config(self) -> ClientConfig {
        let mut config = ClientConfig::builder_with_provider(pki::provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".into()];
        config
    }
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    pki::provider().signature_verification_algorithms
}

fn check_issuer(
    leaf: &ParsedCertificate<'_>,
    intermediates: &[CertificateDer<'_>],
    authorities: &[Certificate],
) -> Result<(), Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities.iter().cloned());
    let now = UnixTime::now();
    verify_server_cert_signed_by_trust_anchor(leaf, &roots, intermediates, now, algorithms().all)
}

/// A URL's host, without the brackets of an IPv6 address.
fn bare_host(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    host.trim_matches(['[', ']']).to_owned()
}

fn server_name(host: &str) -> Result<ServerName<'static>, String> {
    ServerName::try_from(host.to_owned()).map_err(|_| format!("{host:?} is not a host name"))
}

/// Shakes hands as a client of `url`, sends no request, and gives the server's certificates.
pub async fn presented_chain(stream: TcpStream, url: &Url) -> io::Result<Vec<Certificate>> {
    let name = server_name(&bare_host(url)).map_err(io::Error::other)?;
    let connector = TlsConnector::from(Arc::new(Trust::Any.into_config()));
    let mut stream = connector.connect(name, stream).await?;
    let chain = stream.get_ref().1.peer_certificates();
    let chain = chain.unwrap_or_default().to_vec();
    // Some servers log a connection that is cut without a goodbye.
    if let Err(error) = stream.shutdown().await {
        tracing::debug!(%error, "cannot close a probe's connection");
    }
    Ok(chain)
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _dialled: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(&[std::slice::from_ref(leaf), intermediates].concat())?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            // rustls cannot even read the version 1 certificates that OpenSSL makes by default.
            Self::Any => Ok(HandshakeSignatureValid::assertion()),
            Self::Known { .. } => {
                verify_tls12_signature(message, certificate, signed, &algorithms())
            }
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Any => Ok(HandshakeSignatureValid::assertion()),
            Self::Known { .. } => {
                verify_tls13_signature(message, certificate, signed, &algorithms())
            }
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa};

    use super::*;
    use crate::host::pki::Authority;

    const HOST: &str = "hook.system.svc";

    fn trusting(harness: &Authority, bundle: &[Certificate]) -> Trust {
        Trust::Known {
            harness: harness.der(),
            bundle: bundle.to_vec(),
            host: HOST.into(),
        }
    }

    fn issued(authority: &Authority, host: &str) -> [Certificate; 1] {
        let identity = authority.server([host.to_owned()]).unwrap();
        [identity.certificate.der().clone()]
    }

    #[test]
    fn a_servers_own_certificate_needs_the_bundle_and_the_name() {
        let (harness, own) = (Authority::new().unwrap(), Authority::new().unwrap());
        let trust = trusting(&harness, &[own.der()]);
        assert_eq!(trust.check(&issued(&harness, "other")), Ok(()));
        assert_eq!(trust.check(&issued(&own, HOST)), Ok(()));
        assert!(trust.check(&issued(&own, "other")).is_err());
        assert!(trusting(&harness, &[]).check(&issued(&own, HOST)).is_err());
    }

    #[test]
    fn an_authority_may_serve_with_its_own_certificate() {
        let mut params = CertificateParams::new([HOST.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let own = params.self_signed(&pki::key().unwrap()).unwrap();
        let chain = [own.der().clone()];
        let harness = Authority::new().unwrap();
        assert_eq!(trusting(&harness, &chain).check(&chain), Ok(()));
        assert!(trusting(&harness, &[]).check(&chain).is_err());
    }
}
