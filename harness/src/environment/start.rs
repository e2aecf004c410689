//! Starts an environment: the cluster, then the project in it, then its servers.

use std::{
    sync::{Arc, Mutex, OnceLock},
    time::Instant,
};

use super::{
    Environment, Error,
    adapter::Adapter,
    entrance::Entrance,
    install::Installer,
    plan::Plan,
    servers::{self, Serve},
    store::Store,
    write_guard::{Guarded, Treatment},
};
use crate::{
    cluster::{Cluster, barriers::Markers, catalog::Catalog, isolation},
    hooks::{registry::Registry, tap::Tap},
    host::{
        pki::{self, Authority},
        process::Scratch,
        runtime::{Task, random_word},
    },
    k8s::object::Fields,
    project::Project,
    transcript::Redactor,
};

#[derive(Default)]
pub(crate) struct StartOptions {
    /// Stands behind the entry of `webhooks` that is `in_process`.
    pub serve: Option<Serve>,
    /// Has the tap note each write of the webhooks' own.
    pub observe_writes: bool,
}

pub async fn start(project: Arc<Project>, options: StartOptions) -> Result<Environment, Error> {
    let launched = Instant::now();
    let plan = Plan::new(&project);
    let mut environment = launch(&project, &plan).await?;
    let installation = Box::pin(install(&environment, &plan, options));
    match environment.guarded(installation).await {
        Ok(service) => environment.service = service,
        Err(error) => {
            environment.stop().await;
            return Err(error);
        }
    }
    environment.startup = launched.elapsed();
    Ok(environment)
}

/// Starts the cluster while the servers are built. Nothing is installed yet.
async fn launch(project: &Arc<Project>, plan: &Plan<'_>) -> Result<Environment, Error> {
    pki::install_provider();
    let scratch = Scratch::temporary()?;
    let authority = Arc::new(Authority::new()?);
    let webhooks = servers::prepare(project, plan.accounts.len(), scratch.path(), &authority)?;

    let foundation = plan.fingerprint();
    let cluster = Cluster::start(&project.config, scratch.path(), &authority, &foundation);
    let (cluster, ()) = tokio::try_join!(async { Ok(cluster.await?) }, servers::build(&webhooks))?;
    let catalog = Catalog::complete(&cluster.api).await?;
    let isolation = isolation::begin(&cluster, project).await?;

    let tap = Tap::new();
    let adapter = Adapter {
        project: project.clone(),
        isolation: isolation.clone(),
        tap: tap.clone(),
        upstreams: webhooks.iter().map(|one| one.upstream.clone()).collect(),
        entrance: OnceLock::new(),
    };
    let redactor = manifest_redactor(project);
    Ok(Environment {
        project: project.clone(),
        markers: Markers::new(&cluster, catalog, isolation.as_ref()),
        hooks: Arc::new(Registry::new(project.hooks.iter().cloned())),
        log_redactor: Mutex::new(redactor.clone()),
        id: random_word(6),
        left_out: Mutex::default(),
        gate: tokio::sync::RwLock::default(),
        leftovers: Mutex::default(),
        startup: std::time::Duration::ZERO,
        stopped: tokio::sync::OnceCell::new(),
        service: None,
        cluster,
        isolation,
        adapter,
        tap,
        webhooks,
        authority,
        redactor,
        scratch,
    })
}

fn manifest_redactor(project: &Project) -> Redactor {
    let mut redactor = Redactor::new(&project.config.mask);
    for object in project.manifests.objects() {
        redactor.learn_secrets(object, object.kind());
    }
    redactor
}

/// Gives the task of the in-process service, if there is one.
async fn install(
    environment: &Environment,
    plan: &Plan<'_>,
    options: StartOptions,
) -> Result<Option<Task>, Error> {
    let (cluster, markers) = (&environment.cluster, &environment.markers);
    let installer = Installer {
        plan,
        cluster,
        store: Store {
            markers,
            adapter: &environment.adapter,
            left_out: &environment.left_out,
        },
    };
    installer.lay_foundation().await?;
    if plan.uses_tap {
        let entrance = Entrance::open(&environment.tap, &environment.authority, cluster, markers);
        installer.use_entrance(entrance.await?);
    }
    installer.prepare_for_servers().await?;

    let guarded = guarded_accounts(environment, plan, &options);
    let (service, (), ()) = tokio::try_join!(
        servers::start(
            &environment.webhooks,
            &plan.accounts,
            cluster,
            options.serve
        ),
        async { Ok(installer.register(&guarded).await?) },
        async { Ok(cluster.start_controllers().await?) },
    )?;
    installer.finish().await?;
    Ok(service)
}

fn guarded_accounts(
    environment: &Environment,
    plan: &Plan,
    options: &StartOptions,
) -> Vec<Guarded> {
    let mut guarded = Vec::new();
    for (server, account) in environment.webhooks.iter().zip(&plan.accounts) {
        if server.entry.writes == Some(false) {
            guarded.push(Guarded {
                account: account.clone(),
                treatment: Treatment::Refuse,
            });
        }
        if options.observe_writes {
            guarded.push(Guarded {
                account: account.clone(),
                treatment: Treatment::Note,
            });
        }
    }
    guarded
}
