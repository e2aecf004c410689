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
    storage::Storage,
    store::{Store, Stored},
    upkeep,
    write_guard::{Guarded, Treatment},
};
use crate::{
    cluster::{
        Cluster,
        backends::{Launch, Reuse},
        barriers::{Markers, registrations},
        catalog::Catalog,
        isolation,
    },
    hooks::{guard::Guard, registry::Registry, tap::Tap},
    host::{
        pki::{self, Authority},
        process::Scratch,
        runtime::{Task, lock},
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
    pub storage: Storage,
}

pub async fn start(project: Arc<Project>, options: StartOptions) -> Result<Environment, Error> {
    let launched = Instant::now();
    let plan = Plan::new(&project);
    let mut environment = Box::pin(launch(&project, &plan, Reuse::ReadyPlane)).await?;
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

/// Starts a control plane that has the project's foundation in effect and nothing else, for a keeper.
pub async fn start_plane(project: Arc<Project>) -> Result<Environment, Error> {
    let mut plan = Plan::new(&project);
    // With no accounts there are no servers, so nothing is built.
    plan.accounts.clear();
    let environment = Box::pin(launch(&project, &plan, Reuse::Never)).await?;
    let preparation = Box::pin(async {
        let installer = installer(&environment, &plan);
        installer.lay_foundation().await?;
        Ok(installer.make_ready().await?)
    });
    environment.guarded(preparation).await?;
    Ok(environment)
}

/// Starts the cluster while the servers are built. Nothing is installed yet.
async fn launch(
    project: &Arc<Project>,
    plan: &Plan<'_>,
    reuse: Reuse,
) -> Result<Environment, Error> {
    pki::install_provider();
    let scratch = Scratch::temporary()?;
    let authority = Arc::new(Authority::new()?);
    let redactor = manifest_redactor(project);
    let log_redactor = Arc::new(Mutex::new(redactor.clone()));
    let count = plan.accounts.len();
    let webhooks = servers::prepare(project, count, scratch.path(), &authority, &log_redactor)?;

    let foundation = plan.foundation();
    let cluster = Cluster::start(Launch {
        config: &project.config,
        folder: scratch.path(),
        authority: &authority,
        foundation: &foundation,
        reuse,
    });
    let (cluster, ()) = tokio::try_join!(async { Ok(cluster.await?) }, servers::build(&webhooks))?;
    let catalog = Catalog::new(&cluster.api);
    let isolation = isolation::begin(&cluster, project).await?;

    let hooks = Arc::new(Registry::new(project.hooks.iter().cloned()));
    let adapter = Arc::new(Adapter {
        project: project.clone(),
        isolation: isolation.clone(),
        guard: Guard::new(
            hooks.clone(),
            project.manifests.objects(),
            isolation.name_suffix(),
        ),
        upstreams: webhooks.iter().map(|one| one.upstream.clone()).collect(),
        router: OnceLock::new(),
    });
    Ok(Environment {
        project: project.clone(),
        markers: Markers::new(&cluster, catalog, isolation.as_ref()),
        tap: Tap::new(),
        ledger: Arc::default(),
        catching_up: tokio::sync::Mutex::default(),
        profile: tokio::sync::RwLock::default(),
        left_out: Mutex::default(),
        gate: tokio::sync::RwLock::default(),
        leftovers: Mutex::default(),
        startup: std::time::Duration::ZERO,
        stopped: tokio::sync::OnceCell::new(),
        service: None,
        cluster,
        isolation,
        adapter,
        hooks,
        log_redactor,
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

fn installer<'a>(environment: &'a Environment, plan: &'a Plan<'a>) -> Installer<'a> {
    Installer {
        plan,
        cluster: &environment.cluster,
        store: Store {
            markers: &environment.markers,
            adapter: &environment.adapter,
            left_out: &environment.left_out,
        },
    }
}

/// Gives the task of the in-process service, if there is one.
async fn install(
    environment: &Environment,
    plan: &Plan<'_>,
    options: StartOptions,
) -> Result<Option<Task>, Error> {
    let (cluster, markers) = (&environment.cluster, &environment.markers);
    let installer = installer(environment, plan);
    installer.lay_foundation().await?;
    if plan.uses_tap {
        let entrance = Entrance {
            tap: &environment.tap,
            authority: &environment.authority,
            project: &environment.project,
            cluster,
            markers,
        };
        installer.use_router(entrance.open().await?);
    }
    installer.prepare_for_servers(options.storage).await?;

    let guarded = guarded_accounts(environment, plan, &options);
    // In production too, a server's registrations are there before it starts.
    let (service, ()) = tokio::try_join!(
        servers::grant(environment, &plan.accounts, options.serve),
        async { Ok(installer.register(&guarded).await?) },
    )?;
    tokio::try_join!(
        servers::start(environment),
        async { Ok(registrations::prove(markers).await?) },
        async { Ok(installer.prove_addresses().await?) },
        async { Ok(cluster.start_controllers().await?) },
    )?;
    upkeep::catch_up(environment).await?;
    store_late_kinds(environment, &installer).await?;
    installer.finish().await?;
    Ok(service)
}

/// Stores the manifests that were left out, and whose kinds the servers have defined since.
async fn store_late_kinds(
    environment: &Environment,
    installer: &Installer<'_>,
) -> Result<(), Error> {
    let titles = lock(&environment.left_out).clone();
    if titles.is_empty() || !lock(&environment.ledger).has_crds() {
        return Ok(());
    }
    let mut late = installer.plan.fixtures.clone();
    late.retain(|fixture| titles.contains(&fixture.value.title()));
    let are_all_served = || {
        late.iter()
            .all(|one| environment.discovery().of(&one.value).is_ok())
    };
    upkeep::await_kinds(environment, are_all_served).await?;

    lock(&environment.left_out).retain(|title| late.iter().all(|one| one.value.title() != *title));
    if installer
        .store
        .put_all(&late)
        .await?
        .contains(&Stored::Made)
    {
        upkeep::await_quiet(environment).await;
    }
    Ok(())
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
