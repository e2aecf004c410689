//! The only place that starts and stops things.

pub(crate) mod install;
use std::{
    io,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::future::{BoxFuture, join_all, try_join_all};
use serde_json::json;
use tokio::sync::{OnceCell, RwLock};

use crate::{
    api::{self, Access, Api, Impersonation, Request},
    cluster::{self, Cluster},
    input::Problems,
    install::{Installer, Observed, Plan, Undo},
    object::Fields,
    pki::{self, Authority},
    process::Scratch,
    project::Project,
    runtime::{RUNTIME, Task, lock, random_word},
    scenario::User,
    tap::Tap,
    transcript::Redactor,
    webhook::{self, Webhook},
};

/// Longer than any session, and within what clusters commonly allow.
const TOKEN_SECONDS: u64 = 24 * 60 * 60;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Input(#[from] Problems),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Install(#[from] install::Error),
    #[error(transparent)]
    Webhook(#[from] webhook::Error),
    #[error(transparent)]
    Api(#[from] api::Error),
    #[error("cannot prepare the run's folder")]
    Prepare(#[from] io::Error),
    #[error("cannot issue certificates")]
    Certify(#[from] pki::Error),
}

impl Error {
    pub fn is_input(&self) -> bool {
        matches!(
            self,
            Self::Input(_) | Self::Install(install::Error::Manifest(_))
        )
    }
}

/// Starts a service in this process with the given client, and gives its URL.
pub(crate) type Serve = Box<dyn FnOnce(kube::Client) -> io::Result<(String, Task)> + Send>;

#[derive(Default)]
pub(crate) struct StartOptions {
    /// Stands behind the entry that is `in_process`.
    pub serve: Option<Serve>,
    /// Has the tap note each write of the webhooks' own.
    pub observe_writes: bool,
}

/// A cluster with the project installed and its webhooks ready.
pub(crate) struct Environment {
    pub project: Arc<Project>,
    pub tap: Arc<Tap>,
    pub installer: Installer,
    pub webhooks: Vec<Webhook>,
    pub cluster: Cluster,
    pub authority: Arc<Authority>,
    /// Knows the secrets of the manifests.
    pub redactor: Redactor,
    /// Knows those of every scenario too, since they all share the webhooks' logs.
    pub log_redactor: Mutex<Redactor>,
    /// Part of each scenario's namespace.
    pub id: String,
    /// Held for reading by each scenario, and for writing by one that runs alone.
    pub gate: RwLock<()>,
    /// What finished scenarios made. It matters only to one that runs alone, and is removed before that starts.
    pub leftovers: Mutex<Vec<Undo>>,
    pub startup: Duration,
    stopped: OnceCell<Vec<String>>,
    /// The in-process service, which ends when this is dropped.
    service: Option<Task>,
    /// Last, so that it is removed after all that writes to it has been dropped.
    scratch: Scratch,
}

impl Environment {
    /// Boxed, since this future is large and would be part of every caller's.
    pub fn start(
        project: Arc<Project>,
        options: StartOptions,
    ) -> BoxFuture<'static, Result<Self, Error>> {
        Box::pin(Self::launch(project, options))
    }

    async fn launch(project: Arc<Project>, options: StartOptions) -> Result<Self, Error> {
        let start = Instant::now();
        pki::install_provider();
        let (scratch, authority, config) = (
            Scratch::temporary()?,
            Arc::new(Authority::new()?),
            &project.config,
        );
        let plan = Plan::new(&project);
        let webhook = |index| {
            let hooks: Vec<_> = project
                .hooks
                .iter()
                .filter(|hook| hook.entry(&config.webhooks) == Ok(index))
                .cloned()
                .collect();
            Webhook::new(config, index, &hooks, scratch.path(), &authority)
        };
        let count = if config.is_deployed() {
            0
        } else {
            config.webhooks.len()
        };
        let webhooks = (0..count).map(webhook).collect::<Result<Vec<_>, _>>()?;

        let foundation = plan.fingerprint();
        let (cluster, ()) = tokio::try_join!(
            async {
                Ok::<_, Error>(
                    Cluster::start(config, scratch.path(), &authority, &foundation).await?,
                )
            },
            build(&webhooks),
        )?;
        let (tap, upstreams) = (
            Tap::new(),
            webhooks
                .iter()
                .map(|webhook| webhook.upstream.clone())
                .collect(),
        );
        let installer = Installer::new(
            &cluster,
            project.clone(),
            tap.clone(),
            authority.clone(),
            upstreams,
        )
        .await?;
        let (gate, leftovers, startup, stopped) = Default::default();
        let id = random_word(6);
        let mut redactor = Redactor::new(&config.mask);
        for object in project.manifests.objects() {
            redactor.learn_secrets(object, object.kind());
        }
        let mut running = Self {
            project,
            tap,
            installer,
            webhooks,
            cluster,
            authority,
            log_redactor: Mutex::new(redactor.clone()),
            redactor,
            id,
            gate,
            leftovers,
            startup,
            stopped,
            service: None,
            scratch,
        };
        match running.guarded(running.install(&plan, options)).await {
            Ok(service) => running.service = service,
            Err(error) => {
                running.stop().await;
                return Err(error);
            }
        }
        running.startup = start.elapsed();
        Ok(running)
    }

    async fn install(
        &self,
        plan: &Plan,
        StartOptions {
            serve,
            observe_writes,
        }: StartOptions,
    ) -> Result<Option<Task>, Error> {
        self.installer.lay_foundation(plan, &self.cluster).await?;
        let mut observed = Vec::new();
        for (webhook, (namespace, name)) in self.webhooks.iter().zip(&plan.accounts) {
            let watch = |is_refused| Observed {
                user: format!("system:serviceaccount:{namespace}:{name}"),
                is_refused,
            };
            observed.extend((webhook.entry.writes == Some(false)).then(|| watch(true)));
            observed.extend(observe_writes.then(|| watch(false)));
        }
        let serve = Mutex::new(serve);
        let starts = self
            .webhooks
            .iter()
            .zip(&plan.accounts)
            .map(|(webhook, account)| {
                self.start_webhook(
                    webhook,
                    account,
                    lock(&serve).take_if(|_| webhook.entry.in_process),
                )
            });
        let (services, (), ()) = tokio::try_join!(
            try_join_all(starts.collect::<Vec<_>>()),
            async { Ok(self.installer.register(plan, &observed).await?) },
            async { Ok(self.cluster.start_controllers().await?) },
        )?;
        self.installer.finish(plan).await?;
        Ok(services.into_iter().flatten().next())
    }

    async fn start_webhook(
        &self,
        webhook: &Webhook,
        account: &(String, String),
        serve: Option<Serve>,
    ) -> Result<Option<Task>, Error> {
        let mut service = None;
        if serve.is_some() || !webhook.entry.command.is_empty() {
            let path = format!(
                "/api/v1/namespaces/{}/serviceaccounts/{}/token",
                api::encode(&account.0),
                api::encode(&account.1)
            );
            let request = self
                .api()
                .call(Request::post(
                    path,
                    &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}}),
                ))
                .await?;
            let access = self
                .cluster
                .access
                .with_token(request.text("/status/token"));
            webhook.grant(&access)?;
            if let Some(serve) = serve {
                let (url, task) = serve(access.client().await?)?;
                webhook.upstream.add(&url);
                service = Some(task);
            }
        }
        webhook.start().await?;
        Ok(service)
    }

    /// Does `work`, unless the control plane dies or hangs first. Its failure then is the cause that counts.
    pub async fn guarded<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let mut failure = std::pin::pin!(self.cluster.failure());
        tokio::select! {
            error = &mut failure => Err(error.into()),
            result = work => match result {
                // A dying process closes its sockets a moment before its exit is known.
                Err(error @ (Error::Api(_) | Error::Install(install::Error::Api(_)))) => {
                    Err(tokio::time::timeout(Duration::from_millis(250), failure).await.map_or(error, Error::from))
                }
                result => result,
            },
        }
    }

    pub fn api(&self) -> &Api {
        &self.cluster.api
    }

    /// Builds the webhooks again, and replaces their processes.
    pub async fn rebuild(&self) -> Result<(), Error> {
        // A running program's file cannot be written to.
        join_all(self.webhooks.iter().map(Webhook::stop)).await;
        build(&self.webhooks).await?;
        self.revive().await
    }

    /// Starts the replicas that have died.
    pub async fn revive(&self) -> Result<(), Error> {
        try_join_all(self.webhooks.iter().map(Webhook::start)).await?;
        Ok(())
    }

    /// Who a step asks as.
    pub fn identity(&self, user: Option<&User>, tag: String) -> Impersonation {
        let mut groups = user.map(|user| user.groups.clone()).unwrap_or_default();
        let name = user.map_or(api::USER, |user| &user.name);
        // The API server adds these itself, but only when no group is named.
        if let Some((namespace, _)) = name
            .strip_prefix("system:serviceaccount:")
            .and_then(|account| account.split_once(':'))
            && groups.is_empty()
        {
            groups = vec![
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{namespace}"),
            ];
        }
        groups.extend(
            user.is_none_or(|user| !user.rbac)
                .then(|| self.installer.admitted_group()),
        );
        groups.extend(self.installer.tenancy.as_ref().map(install::Tenancy::group));
        Impersonation {
            user: name.to_owned(),
            groups,
            tag,
            ..Impersonation::default()
        }
    }

    /// An admin's access, for requests that the hooks see.
    pub fn access(&self) -> Access {
        let mut access = self.cluster.access.clone();
        if self.installer.tenancy.is_some() {
            let Impersonation { user, groups, .. } = self.identity(None, String::new());
            json_patch::merge(&mut access.user, &json!({"as": user, "as-groups": groups}));
        }
        access
    }

    pub fn kubeconfig(&self) -> io::Result<PathBuf> {
        let path = self.scratch.path().join("kubeconfig");
        if !path.exists() {
            let staged = tempfile::NamedTempFile::new_in(self.scratch.path())?;
            self.access().write(staged.path())?;
            staged.persist(&path)?;
        }
        Ok(path)
    }

    pub fn folder(&self) -> &std::path::Path {
        self.scratch.path()
    }

    /// Stops everything, and gives what could not be removed from a shared cluster.
    pub async fn stop(&self) -> &[String] {
        let stop = async || {
            let mut left = Vec::new();
            if let Some(tenancy) = &self.installer.tenancy {
                let leftovers = std::mem::take(&mut *lock(&self.leftovers));
                let _ = install::undo(&self.installer, leftovers).await;
                join_all(self.webhooks.iter().map(Webhook::stop)).await;
                left = tenancy
                    .end()
                    .await
                    .unwrap_or_else(|error| vec![format!("all of this run ({error})")]);
            }
            tokio::join!(
                join_all(self.webhooks.iter().map(Webhook::stop)),
                self.cluster.stop()
            );
            self.scratch.remove();
            left
        };
        self.stopped.get_or_init(stop).await
    }
}

async fn build(webhooks: &[Webhook]) -> Result<(), Error> {
    // Builds often share a lock or an output, so they take turns.
    for webhook in webhooks {
        webhook.build().await?;
    }
    Ok(())
}

impl Drop for Environment {
    /// Processes and folders go by themselves, but a shared cluster or a container has to be asked.
    fn drop(&mut self) {
        if !self.stopped.initialized() && self.cluster.is_complete() {
            let stop = || {
                drop(std::thread::scope(|scope| {
                    scope.spawn(|| RUNTIME.block_on(self.stop())).join()
                }))
            };
            match tokio::runtime::Handle::try_current() {
                Ok(handle)
                    if handle.runtime_flavor() == tokio::runtime::RuntimeFlavor::MultiThread =>
                {
                    tokio::task::block_in_place(stop);
                }
                _ => stop(),
            }
        }
    }
}
