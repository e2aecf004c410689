//! The entrypoint of images that stand in for k3s and for a kind node, where no real image can be pulled.
//!
//! It runs the real etcd, kube-apiserver and controller-manager behind each one's contract: flags, kubeconfig path,
//! client certificates and port. It is neither k3s nor a kind node, and runs no Pods.

use std::{
    error::Error,
    fs, io,
    path::Path,
    process::{Child, Command},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DATA: &str = "/var/lib/rancher/k3s";
const K3S_KUBECONFIG: &str = "/etc/rancher/k3s/k3s.yaml";
const KIND_KUBECONFIG: &str = "/etc/kubernetes/admin.conf";
/// Flags of `k3s server`. Like k3s, the stand-in refuses any other.
const K3S_FLAGS: &str = "disable-agent disable-scheduler disable-cloud-controller disable-network-policy \
                         disable-helm-controller disable flannel-backend egress-selector-mode tls-san kube-apiserver-arg";

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().collect();
    match (
        Path::new(&words[0])
            .file_name()
            .and_then(|name| name.to_str()),
        &words[1..],
    ) {
        (Some("k3s"), [server, flags @ ..]) if server == "server" => {
            let mut extra = Vec::new();
            for flag in flags {
                let (name, value) = flag
                    .trim_start_matches('-')
                    .split_once('=')
                    .unwrap_or((flag.trim_start_matches('-'), ""));
                if !K3S_FLAGS.split_whitespace().any(|known| known == name) {
                    return Err(format!("flag provided but not defined: {flag}").into());
                }
                extra.extend((name == "kube-apiserver-arg").then(|| format!("--{value}")));
            }
            control_plane(K3S_KUBECONFIG, &extra)
        }
        (Some("k3s"), _) => Err("the stand-in has no agent".into()),
        (Some("entrypoint"), _) => control_plane(KIND_KUBECONFIG, &[]),
        // kind reads a node's kubeconfig with this.
        (Some("cat"), [file]) => {
            Ok(io::copy(&mut fs::File::open(file)?, &mut io::stdout()).map(drop)?)
        }
        _ => Err("call this as k3s, entrypoint or cat".into()),
    }
}

fn write_credentials(kubeconfig: &str) -> Result<()> {
    let named = |name: &str, hosts: &[&str]| -> Result<CertificateParams> {
        let mut params =
            CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, name);
        Ok(params)
    };
    let mut authority = named("stand-in", &[])?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    // The curve that k3s uses.
    let key = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
    let authority = CertifiedIssuer::self_signed(authority, key()?)?;
    let (server_key, admin_key) = (key()?, key()?);
    let host = fs::read_to_string("/etc/hostname")?;
    let server = named("server", &["127.0.0.1", "localhost", host.trim()])?
        .signed_by(&server_key, &authority)?;
    let mut admin = named("system:admin", &[])?;
    admin
        .distinguished_name
        .push(DnType::OrganizationName, "system:masters");
    let admin = admin.signed_by(&admin_key, &authority)?;

    let files = [
        ("ca.crt", authority.pem()),
        ("tls.crt", server.pem()),
        ("tls.key", server_key.serialize_pem()),
        ("tls.pub", server_key.public_key_pem()),
    ];
    files
        .iter()
        .try_for_each(|(name, pem)| fs::write(name, pem))?;
    let [authority, certificate, key] =
        [authority.pem(), admin.pem(), admin_key.serialize_pem()].map(|pem| STANDARD.encode(pem));
    let text = format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: default\n\
         clusters:\n- {{name: default, cluster: {{server: 'https://127.0.0.1:6443', certificate-authority-data: {authority}}}}}\n\
         contexts:\n- {{name: default, context: {{cluster: default, user: default}}}}\n\
         users:\n- {{name: default, user: {{client-certificate-data: {certificate}, client-key-data: {key}}}}}\n"
    );
    fs::create_dir_all(Path::new(kubeconfig).parent().ok_or("no parent")?)?;
    Ok(fs::write(kubeconfig, text)?)
}

fn control_plane(kubeconfig: &str, extra: &[String]) -> Result<()> {
    fs::create_dir_all(DATA)?;
    std::env::set_current_dir(DATA)?;
    write_credentials(kubeconfig)?;
    let spawn = |line: &str, extra: &[String]| -> io::Result<Child> {
        let mut words = line.split_whitespace();
        Command::new(words.next().unwrap_or_default())
            .args(words)
            .args(extra)
            .spawn()
    };
    let _etcd = spawn("/bin/etcd --unsafe-no-fsync", &[])?;
    // Without kube-proxy, a Service can be reached only through its endpoints.
    let mut server = spawn(
        "/bin/kube-apiserver --etcd-servers=http://127.0.0.1:2379 --tls-cert-file=tls.crt --tls-private-key-file=tls.key \
         --client-ca-file=ca.crt --service-account-signing-key-file=tls.key --service-account-key-file=tls.pub \
         --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-cluster-ip-range=10.43.0.0/16 \
         --authorization-mode=Node,RBAC --anonymous-auth=false --allow-privileged --enable-aggregator-routing",
        extra,
    )?;
    let _controllers = spawn(
        "/bin/kube-controller-manager --leader-elect=false --secure-port=0 --root-ca-file=ca.crt --kube-api-qps=500 \
         --controllers=*,-nodelifecycle \
         --service-account-private-key-file=tls.key",
        &[format!("--kubeconfig={kubeconfig}")],
    )?;
    Err(format!("kube-apiserver ended: {}", server.wait()?).into())
}
