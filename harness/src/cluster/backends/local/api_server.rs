//! kube-apiserver's flags, environment and credentials.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use kube::config::AuthInfo;
use tokio::process::Command;

use super::programs;
use crate::{
    cluster::{
        Error,
        client::{self, Access},
    },
    host::{
        binaries,
        pki::{self, Authority},
        process::{Child, SpawnError},
    },
    project::config::{Config, Version},
};

/// The name of its log, in the plane's folder.
pub(super) const LOG: &str = "kube-apiserver.log";
/// Paths are relative to the run's folder, so that the flags are the same on every run.
const FLAGS: [&str; 16] = [
    "--etcd-servers=unix://etcd:0",
    "--bind-address=127.0.0.1",
    // Without these two, a host with no default route fails.
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--client-ca-file=ca.crt",
    "--service-account-signing-key-file=accounts.key",
    "--service-account-key-file=accounts.pub",
    "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--authorization-mode=RBAC",
    "--anonymous-auth=false",
    "--allow-privileged=true",
    "--profiling=false",
    "--etcd-count-metric-poll-period=0",
];
/// Many scenarios at once would otherwise get 429.
const NO_THROTTLING: [&str; 3] = [
    "--enable-priority-and-fairness=false",
    "--max-requests-inflight=0",
    "--max-mutating-requests-inflight=0",
];
/// With any of these, only the server knows where or how it keeps an object in etcd.
const STORAGE_FLAGS: [&str; 3] = [
    "--etcd-prefix",
    "--etcd-servers",
    "--encryption-provider-config",
];

/// The server dials itself dozens of times as it starts, and nobody reads its heap profile.
const GO_SHORT_CUTS: &str = "tlsmlkem=0,memprofilerate=0";

/// A kube-apiserver that is yet to be started.
pub(super) struct ApiServer<'a> {
    program: PathBuf,
    version: Version,
    /// All but the port's.
    flags: Vec<&'a str>,
    folder: &'a Path,
    port: u16,
}

impl<'a> ApiServer<'a> {
    pub fn new(program: PathBuf, config: &'a Config, folder: &'a Path, port: u16) -> Self {
        Self {
            program,
            version: config.kubernetes,
            flags: flags(&config.api_server_args),
            folder,
            port,
        }
    }

    /// Text that differs between any two servers that might make different built-in objects.
    pub fn identity(&self) -> io::Result<String> {
        let program = programs::file_identity(&self.program)?;
        Ok(format!("{program} {:?}", self.flags))
    }

    /// Writes the files that the flags name, and gives an admin's access.
    pub fn write_credentials(&self, authority: &Authority) -> Result<Access, Error> {
        let server = authority.server([])?;
        let accounts = pki::key()?;
        for (name, pem) in [
            ("ca.crt", authority.pem()),
            ("server.crt", server.certificate.pem()),
            ("server.key", server.key.serialize_pem()),
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
        ] {
            fs::write(self.folder.join(name), pem)?;
        }

        let admin = authority.client(client::USER, "system:masters")?;
        let user = AuthInfo {
            client_certificate_data: Some(STANDARD.encode(admin.certificate.pem())),
            client_key_data: Some(STANDARD.encode(admin.key.serialize_pem()).into()),
            ..AuthInfo::default()
        };
        Ok(Access::on_loopback(self.port, &authority.pem(), user))
    }

    pub fn spawn(&self) -> Result<Child, SpawnError> {
        let mut command = Command::new(&self.program);
        command
            .args(&self.flags)
            .arg(format!("--secure-port={}", self.port))
            .current_dir(self.folder);
        // Fewer collections save a tenth of the start, for twice the memory.
        if env::var_os("GOGC").is_none() {
            command.env("GOGC", "400");
        }
        // Go aborts on a setting that it has retired, as a later release may have.
        if !binaries::is_newer_than_pins(self.version) {
            // The later of two settings wins, so the user's come last.
            let users = env::var("GODEBUG").unwrap_or_default();
            command.env("GODEBUG", format!("{GO_SHORT_CUTS},{users}"));
        }
        // It calls the tap by a Service's name, and Go spares only loopback's names a proxy.
        let spared = env::var("NO_PROXY").or_else(|_| env::var("no_proxy"));
        command.env("NO_PROXY", format!(".svc,{}", spared.unwrap_or_default()));
        let log = self.folder.join(LOG);
        Child::spawn("kube-apiserver", &mut command, &log)
    }
}

/// Whether a server with these flags of the user's keeps its objects in etcd as it does by default.
pub(super) fn has_plain_storage(users: &[String]) -> bool {
    let is_about_storage = |flag: &String| STORAGE_FLAGS.iter().any(|name| flag.starts_with(name));
    !users.iter().any(is_about_storage)
}

/// Our flags and then the user's, since the later of two flags wins.
fn flags(users: &[String]) -> Vec<&str> {
    let mut flags = FLAGS.to_vec();
    let is_throttling_chosen = users
        .iter()
        .any(|flag| flag.starts_with("--enable-priority-and-fairness"));
    if !is_throttling_chosen {
        flags.extend(NO_THROTTLING);
    }
    flags.extend(users.iter().map(String::as_str));
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throttling_is_off_unless_the_user_says_something_about_it() {
        assert!(flags(&[]).ends_with(&NO_THROTTLING));
        let users = ["--enable-priority-and-fairness=true".to_owned()];
        assert_eq!(flags(&users)[FLAGS.len()..], users);
    }
}
