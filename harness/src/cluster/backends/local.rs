//! kube-apiserver and etcd as child processes.

mod etcd;
mod seed;

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::OptionFuture;
use serde_json::json;
use tokio::process::Command;

use self::{etcd::Etcd, seed::Seed};
use super::{Cluster, Error, Owned, Route, first_answer, fully_started};
use crate::{
    api::{self, Access, Api, Request},
    binaries::{self, Tool},
    config::Config,
    object::Fields,
    pki::{self, Authority},
    process::{Child, Exit, Port, Tail},
};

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
/// A larger seed takes longer to write than the API server takes to load, so the server waits for it.
const LARGEST_CONCURRENT_SEED: usize = 2 << 20;

pub struct ControlPlane {
    etcd: Etcd,
    server: Child,
    controller_manager: Option<PathBuf>,
    controllers: OnceLock<Child>,
    folder: PathBuf,
    foundation: Seed,
    /// Its certificate, as PEM.
    authority: String,
    _port: Port,
}

pub async fn start(
    config: &Config,
    folder: &Path,
    authority: &Authority,
    foundation: &str,
) -> Result<Cluster, Error> {
    let find = |tool| binaries::find(tool, config.kubernetes);
    let (etcd, program) = tokio::try_join!(find(Tool::Etcd), find(Tool::ApiServer))?;
    let controller_manager =
        OptionFuture::from(config.controllers.then(|| find(Tool::ControllerManager)))
            .await
            .transpose()?;
    let etcd = Etcd::start(&etcd, folder)?;
    let port = Port::reserve()?;
    let access = write_credentials(folder, authority, port.number)?;

    let mut flags = FLAGS.to_vec();
    if !config
        .api_server_args
        .iter()
        .any(|flag| flag.starts_with("--enable-priority-and-fairness"))
    {
        flags.extend(NO_THROTTLING);
    }
    flags.extend(config.api_server_args.iter().map(String::as_str));
    let binary = fs::metadata(&program)?;
    let identity = format!(
        "{} {} {} {} {flags:?}",
        program.display(),
        binary.len(),
        binary.mtime(),
        binary.mtime_nsec()
    );
    let (bare, foundation) = (
        Seed::named(&identity),
        Seed::named(&format!("{identity} {foundation}")),
    );
    let stored = foundation
        .load()
        .map(|keys| (keys, true))
        .or_else(|| Some((bare.load()?, false)));
    let has_foundation = stored
        .as_ref()
        .is_some_and(|(_, has_foundation)| *has_foundation);

    let mut command = Command::new(program);
    command
        .args(flags)
        .arg(format!("--secure-port={}", port.number))
        .current_dir(folder);
    // Fewer collections save a tenth of the start, for twice the memory.
    command.env("GOGC", std::env::var_os("GOGC").unwrap_or("400".into()));
    // The server dials itself dozens of times as it starts, and nobody reads its heap profile. Later settings win.
    command.env(
        "GODEBUG",
        format!(
            "tlsmlkem=0,memprofilerate=0,{}",
            std::env::var("GODEBUG").unwrap_or_default()
        ),
    );
    let mut spawn = || {
        Child::spawn(
            "kube-apiserver",
            &mut command,
            &folder.join("kube-apiserver.log"),
        )
    };
    let early = stored
        .as_ref()
        .is_none_or(|(keys, _)| keys.len() <= LARGEST_CONCURRENT_SEED)
        .then(&mut spawn)
        .transpose()?;
    let is_seeded = match stored {
        Some((keys, _)) => etcd.fill(keys).await?,
        None => false,
    };
    let server = early.map_or_else(spawn, Ok)?;

    let plane = ControlPlane {
        etcd,
        server,
        controller_manager,
        controllers: OnceLock::new(),
        folder: folder.into(),
        foundation,
        authority: authority.pem(),
        _port: port,
    };
    let cluster = Cluster::new(access, vec![Route::loopback()], Owned::Local(plane.into())).await?;
    let Owned::Local(plane) = &cluster.owned else {
        unreachable!("it was just made so")
    };
    let ready = async {
        first_answer(&cluster.api).await?;
        if !is_seeded {
            fully_started(&cluster.api).await?;
            bare.save(plane.etcd.dump().await);
        }
        Ok::<_, api::Error>(())
    };
    tokio::select! {
        exit = plane.exit() => return Err(exit.into()),
        ready = ready => ready?,
    }
    Ok(Cluster {
        is_preloaded: is_seeded && has_foundation,
        ..cluster
    })
}

fn write_credentials(folder: &Path, authority: &Authority, port: u16) -> Result<Access, Error> {
    let (server, admin) = (
        authority.server([])?,
        authority.client(api::USER, "system:masters")?,
    );
    let accounts = pki::key()?;
    for (name, pem) in [
        ("ca.crt", authority.pem()),
        ("server.crt", server.certificate.pem()),
        ("server.key", server.key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
    ] {
        fs::write(folder.join(name), pem)?;
    }
    Ok(Access {
        cluster: json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": STANDARD.encode(authority.pem())}),
        user: json!({
            "client-certificate-data": STANDARD.encode(admin.certificate.pem()),
            "client-key-data": STANDARD.encode(admin.key.serialize_pem()),
        }),
    })
}

impl ControlPlane {
    pub async fn remember(&self) {
        self.foundation.save(self.etcd.dump().await);
    }

    /// No seed can hold this run's authority, and the server might publish it only after a webhook has looked for it.
    pub async fn publish_authority(&self, api: &Api) -> Result<(), api::Error> {
        let data = json!({"client-ca-file": self.authority});
        let published =
            json!({"metadata": {"name": "extension-apiserver-authentication"}, "data": data});
        // The server may have been first. A policy that lacks its parameter refuses this, as it does the server's own write.
        api.send(Request::post(
            "/api/v1/namespaces/kube-system/configmaps",
            &published,
        ))
        .await
        .map(drop)
    }

    pub async fn start_controllers(&self, cluster: &Cluster) -> Result<(), Error> {
        let Some(program) = &self.controller_manager else {
            return Ok(());
        };
        cluster
            .access
            .write(&self.folder.join("controllers.kubeconfig"))?;
        let mut command = Command::new(program);
        command.current_dir(&self.folder).args([
            "--kubeconfig=controllers.kubeconfig",
            "--controllers=namespace,garbagecollector,serviceaccount",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]);
        let child = Child::spawn(
            "kube-controller-manager",
            &mut command,
            &self.folder.join("controllers.log"),
        )?;
        let child = self.controllers.get_or_init(|| child);

        // An object whose owner never existed goes as soon as the collector works.
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "none", "uid": "00000000-0000-0000-0000-000000000000"});
        let orphan = json!({"metadata": {"generateName": "admitkit-", "ownerReferences": [owner]}});
        let configmaps = "/api/v1/namespaces/default/configmaps";
        let orphan = cluster.api.call(Request::post(configmaps, &orphan)).await?;
        let probe = Request::get(format!("{configmaps}/{}", orphan.name()));
        tokio::select! {
            exit = child.watch().exit() => Err(exit.into()),
            reply = cluster.api.until("the garbage collector", probe, |reply| reply.code == 404) => Ok(reply.map(drop)?),
        }
    }

    fn children(&self) -> impl Iterator<Item = &Child> {
        [&self.etcd.process, &self.server]
            .into_iter()
            .chain(self.controllers.get())
    }

    pub async fn exit(&self) -> Exit {
        futures::future::select_all(self.children().map(|child| Box::pin(child.watch().exit())))
            .await
            .0
    }

    pub fn tail(&self) -> Tail {
        self.server.watch().tail()
    }

    pub async fn stop(&self) {
        futures::future::join_all(self.children().map(Child::kill).collect::<Vec<_>>()).await;
    }
}
