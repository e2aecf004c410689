//! The entrypoint of images that stand in for k3s and a kind node, where neither can be pulled.
//!
//! It runs the real etcd, kube-apiserver and controller-manager behind each one's contract: flags,
//! kubeconfig path, client certificates and port. It is neither k3s nor a kind node, and runs no
//! Pods.

use std::{error::Error, ffi::OsStr, fs, io, path::Path, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DATA: &str = "/var/lib/rancher/k3s";
const K3S_KUBECONFIG: &str = "/etc/rancher/k3s/k3s.yaml";
const KIND_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
/// Flags of `k3s server` that need nothing done here. Like k3s, the stand-in refuses unknown ones.
const K3S_FLAGS: [&str; 8] = [
    "disable-agent",
    "disable-scheduler",
    "disable-cloud-controller",
    "disable-network-policy",
    "disable-helm-controller",
    "disable",
    "flannel-backend",
    "egress-selector-mode",
];
const API_SERVER_FLAGS: [&str; 12] = [
    "--etcd-servers=http://127.0.0.1:2379",
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
    "--client-ca-file=ca.crt",
    "--service-account-signing-key-file=tls.key",
    "--service-account-key-file=tls.pub",
    "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
    "--service-cluster-ip-range=10.43.0.0/16",
    "--authorization-mode=Node,RBAC",
    "--anonymous-auth=false",
    "--allow-privileged",
    // Without kube-proxy, a Service can be reached only through its endpoints.
    "--enable-aggregator-routing",
];
const CONTROLLER_FLAGS: [&str; 5] = [
    "--leader-elect=false",
    "--secure-port=0",
    "--root-ca-file=ca.crt",
    "--kube-api-qps=500",
    "--service-account-private-key-file=tls.key",
];

/// What the command line adds to the control plane.
#[derive(Default)]
struct Settings {
    api_server_flags: Vec<String>,
    controller_flags: Vec<String>,
    /// Further names for the server's certificate.
    hosts: Vec<String>,
}

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().collect();
    let program = Path::new(&words[0]).file_name().and_then(OsStr::to_str);
    match (program, &words[1..]) {
        (Some("k3s"), [server, flags @ ..]) if server == "server" => {
            control_plane(K3S_KUBECONFIG, &k3s_settings(flags)?)
        }
        (Some("k3s"), _) => Err("the stand-in has no agent".into()),
        (Some("entrypoint"), _) => {
            // The node that the tests make has no kubelet, and would be marked as gone.
            let settings = Settings {
                controller_flags: vec!["--controllers=*,-nodelifecycle".to_owned()],
                ..Settings::default()
            };
            control_plane(KIND_KUBECONFIG, &settings)
        }
        // kind reads a node's kubeconfig with this.
        (Some("cat"), [file]) => {
            Ok(io::copy(&mut fs::File::open(file)?, &mut io::stdout()).map(drop)?)
        }
        _ => Err("call this as k3s, entrypoint or cat".into()),
    }
}

fn k3s_settings(flags: &[String]) -> Result<Settings> {
    let mut settings = Settings::default();
    for flag in flags {
        let bare = flag.trim_start_matches('-');
        match bare.split_once('=').unwrap_or((bare, "")) {
            ("kube-apiserver-arg", value) => settings.api_server_flags.push(format!("--{value}")),
            ("kube-controller-manager-arg", value) => {
                settings.controller_flags.push(format!("--{value}"));
            }
            ("tls-san", host) => settings.hosts.push(host.to_owned()),
            (name, _) if K3S_FLAGS.contains(&name) => {}
            _ => return Err(format!("flag provided but not defined: {flag}").into()),
        }
    }
    Ok(settings)
}

fn certificate_params(name: &str, hosts: Vec<String>) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

/// A key on the curve that k3s uses.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn write_credentials(kubeconfig: &str, settings: &Settings) -> Result<()> {
    let mut authority = certificate_params("stand-in", Vec::new())?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

    let own_name = fs::read_to_string("/etc/hostname")?;
    let mut hosts = settings.hosts.clone();
    hosts.extend(["127.0.0.1", "localhost", own_name.trim()].map(str::to_owned));
    let server_key = new_key()?;
    let server = certificate_params("server", hosts)?.signed_by(&server_key, &authority)?;
    fs::write("ca.crt", authority.pem())?;
    fs::write("tls.crt", server.pem())?;
    fs::write("tls.key", server_key.serialize_pem())?;
    fs::write("tls.pub", server_key.public_key_pem())?;

    let admin_key = new_key()?;
    let mut admin = certificate_params("system:admin", Vec::new())?;
    admin
        .distinguished_name
        .push(DnType::OrganizationName, "system:masters");
    let admin = admin.signed_by(&admin_key, &authority)?;
    let [authority, certificate, key] =
        [authority.pem(), admin.pem(), admin_key.serialize_pem()].map(|pem| STANDARD.encode(pem));
    let text = format!(
        "apiVersion: v1
kind: Config
current-context: default
clusters:
- name: default
  cluster: {{server: 'https://127.0.0.1:6443', certificate-authority-data: {authority}}}
contexts:
- name: default
  context: {{cluster: default, user: default}}
users:
- name: default
  user: {{client-certificate-data: {certificate}, client-key-data: {key}}}
"
    );
    fs::create_dir_all(Path::new(kubeconfig).parent().ok_or("no parent")?)?;
    Ok(fs::write(kubeconfig, text)?)
}

/// Like k3s, it writes the kubeconfig before the API server is up, and ends when that does.
fn control_plane(kubeconfig: &str, settings: &Settings) -> Result<()> {
    fs::create_dir_all(DATA)?;
    std::env::set_current_dir(DATA)?;
    write_credentials(kubeconfig, settings)?;
    let _etcd = Command::new("/bin/etcd").arg("--unsafe-no-fsync").spawn()?;
    let mut server = Command::new("/bin/kube-apiserver")
        .args(API_SERVER_FLAGS)
        .args(&settings.api_server_flags)
        .spawn()?;
    let _controllers = Command::new("/bin/kube-controller-manager")
        .args(CONTROLLER_FLAGS)
        .args(&settings.controller_flags)
        .arg(format!("--kubeconfig={kubeconfig}"))
        .spawn()?;
    Err(format!("kube-apiserver ended: {}", server.wait()?).into())
}
