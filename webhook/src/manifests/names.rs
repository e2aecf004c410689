//! The names that the generated manifests share with the written ones in `deploy/`.

/// The name of the Service, the ServiceAccount, the Certificate and both registrations.
pub const NAME: &str = "admitkit-webhook";
/// The server's own namespace.
pub const NAMESPACE: &str = "admitkit-system";
/// Where the certificate is mounted.
pub const CERT_DIR: &str = "/etc/admitkit-webhook/tls";
