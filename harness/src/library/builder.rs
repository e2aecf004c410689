//! Describes an environment, and starts it.

use std::{
    any::TypeId,
    collections::BTreeMap,
    fmt,
    num::NonZeroUsize,
    panic::Location,
    path::Path,
    sync::{Arc, Mutex},
};

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Environment, settings::Settings};
use crate::{
    Backend, Result,
    environment::{self, Serve, StartOptions},
    host::{
        listen, logging, manifest_command,
        runtime::{self, lock},
    },
    project::{
        Project,
        config::{Config, WebhookConfig},
        source::Problems,
    },
};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Describes an [`Environment`]. Each method stands for a key of `admitkit.yaml`.
///
/// Relative paths start at the current folder, which under cargo is the package's. Mistakes are
/// reported when the environment starts.
#[derive(Default)]
#[must_use]
pub struct Builder {
    settings: Settings,
    /// The position in `webhooks` that [`Self::webhook`] chose.
    webhook: Option<usize>,
    service: Option<Service>,
}

/// A webhook that is served in this process.
struct Service {
    serve: Serve,
    /// The position in `webhooks` that it stands for; by default, it stands for all.
    webhook: Option<usize>,
    /// What tells its maker from others. A closure that holds values has nothing of the sort.
    identity: Option<TypeId>,
}

fn words(words: impl IntoIterator<Item = impl Into<String>>) -> Value {
    words.into_iter().map(Into::<String>::into).collect()
}

impl Builder {
    /// Starts from an `admitkit.yaml`. All other calls, earlier or later, add to it or override it.
    pub fn config(mut self, path: impl AsRef<Path>) -> Self {
        self.settings.start_from(path.as_ref());
        self
    }

    /// Sets any key of the config, by its JSON Pointer. `-` adds to a list.
    ///
    /// ```
    /// let builder = admitkit::Environment::builder()
    ///     .set("/namespace/labels/team", "blue")
    ///     .set("/exclude/-", "NetworkPolicy")
    ///     .set("/profiles/strict", serde_json::json!({"env": {"MODE": "strict"}}));
    /// ```
    pub fn set(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        self.settings.set(pointer, value.into());
        self
    }

    /// Adds a file or a folder of manifests.
    pub fn manifests(mut self, path: impl AsRef<Path>) -> Self {
        let path = self.settings.path(path.as_ref());
        self.settings.add("manifests", path);
        self
    }

    /// Adds the manifests that a command prints.
    pub fn manifests_from(mut self, command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings
            .add("manifests", json!({"command": words(command)}));
        self
    }

    /// Chooses the Kubernetes version, such as `"1.34"`.
    pub fn kubernetes(self, version: &str) -> Self {
        self.set("/kubernetes", version)
    }

    /// Chooses where the API server runs.
    pub fn backend(self, backend: Backend) -> Self {
        self.set("/backend", json!(backend))
    }

    /// Names the kind cluster or the kubeconfig context.
    pub fn cluster(self, name: impl Into<String>) -> Self {
        self.set("/cluster", name.into())
    }

    /// Passes kube-apiserver one more flag.
    pub fn api_server_arg(mut self, flag: impl Into<String>) -> Self {
        self.settings.add("apiServerArgs", json!(flag.into()));
        self
    }

    /// Runs the garbage collector on `local` too.
    pub fn controllers(self) -> Self {
        self.set("/controllers", true)
    }

    /// Hides a kind's field in transcripts.
    ///
    /// `path` is a JSON Pointer, in which `*` matches any key or index.
    pub fn mask(mut self, kind: &str, path: &str) -> Self {
        self.settings
            .add("mask", json!({"kind": kind, "path": path}));
        self
    }

    /// Hides all text in transcripts that a regular expression matches.
    pub fn mask_regex(mut self, regex: &str) -> Self {
        self.settings.add("mask", json!({"regex": regex}));
        self
    }

    /// Chooses the entry of `webhooks`, counted from 0, that the next calls are about.
    ///
    /// By default they are about the first. The position after the last adds an entry.
    pub fn webhook(mut self, position: usize) -> Self {
        self.webhook = Some(position);
        self
    }

    fn set_on_webhook(self, key: &str, value: impl Into<Value>) -> Self {
        let position = self.webhook.unwrap_or_default();
        self.set(&format!("/webhooks/{position}/{key}"), value)
    }

    /// Runs the webhook as a process, with the config's placeholders, such as `{port}`.
    pub fn command(self, command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set_on_webhook("command", words(command))
    }

    /// Gives the webhook's process an environment variable, which may hold placeholders.
    pub fn env(self, name: &str, value: impl Into<String>) -> Self {
        let key = format!("env/{}", jsonptr::Token::new(name).encoded());
        self.set_on_webhook(&key, value.into())
    }

    /// Gives the webhook what the Pod of this workload would have, such as `"Deployment/webhook"`.
    pub fn from_workload(self, workload: impl Into<String>) -> Self {
        self.set_on_webhook("from", workload.into())
    }

    /// Names the service (`namespace/name` or `name`) or the hook that the webhook stands for.
    pub fn service(self, name: impl Into<String>) -> Self {
        self.set_on_webhook("service", name.into())
    }

    /// Runs this many processes, which the tap calls in turn.
    pub fn replicas(self, count: NonZeroUsize) -> Self {
        self.set_on_webhook("replicas", count.get())
    }

    /// Gives the webhook only the rights of this `namespace/name`, in place of an admin's.
    pub fn service_account(self, account: impl Into<String>) -> Self {
        self.set_on_webhook("serviceAccount", account.into())
    }

    /// Serves every hook in this process, in place of any `command`. An axum `Router` will do.
    ///
    /// After [`Self::webhook`], it serves only the hooks of that entry.
    pub fn serve<S, B>(mut self, service: impl FnOnce(kube::Client) -> S + Send + 'static) -> Self
    where
        S: tower::Service<
                Request<Incoming>,
                Response = Response<B>,
                Error: Into<BoxError>,
                Future: Send + 'static,
            >,
        S: Clone + Send + 'static,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        if self.webhook.is_some() && self.service.is_some() {
            self.settings
                .refuse("only one webhook can be served in this process".into());
        }
        self.service = Some(Service {
            identity: identity_of(&service),
            webhook: self.webhook,
            serve: Box::new(|client| listen::serve_plain(service(client))),
        });
        self
    }

    /// The config that the calls add up to.
    pub(super) fn resolve(&self) -> Result<Config, Problems> {
        let mut config = self.settings.resolve()?;
        if let Some(service) = &self.service {
            serve_in_process(&mut config.webhooks, service.webhook);
        }
        Ok(config)
    }

    /// Starts an environment for this caller alone.
    pub async fn start(self) -> Result<Environment> {
        Ok(Environment::private(self.launch().await?))
    }

    pub(super) async fn launch(self) -> Result<Arc<environment::Environment>> {
        logging::init();
        let config = self.resolve()?;
        // A manifest command may take seconds, and other environments' taps share the runtime.
        let project = runtime::blocking(move || {
            let mut problems = Problems::default();
            let project = Project::new(config, manifest_command::print, &mut problems);
            problems.or(Arc::new(project))
        });
        let options = StartOptions {
            serve: self.service.map(|service| service.serve),
            ..StartOptions::default()
        };
        let start = environment::Environment::start(project.await?, options);
        Ok(Arc::new(runtime::run(start).await?))
    }

    /// Runs each scenario as a test, on one environment that starts when the first test needs it.
    ///
    /// Return this from the `main` of a test with `harness = false`. `INSTA_UPDATE=always` accepts
    /// new snapshots.
    ///
    /// ```no_run
    /// fn main() -> std::process::ExitCode {
    ///     admitkit::Environment::builder().config("admitkit.yaml").run_scenarios()
    /// }
    /// ```
    #[cfg(feature = "suite")]
    pub fn run_scenarios(self) -> std::process::ExitCode {
        super::suite::run(self)
    }

    /// Starts one environment for all that call this from the same line with the same settings,
    /// such as a helper of your tests. It lasts as long as the process.
    ///
    /// A test that writes outside its namespaces waits until it is alone, and all that a test
    /// wrote is undone when its tokio runtime ends. If the closure given to [`Self::serve`] holds
    /// values, they may differ between callers, so each then gets an environment of its own.
    #[track_caller]
    pub fn start_shared(self) -> impl Future<Output = Result<Environment>> + Send {
        static STARTED: Mutex<BTreeMap<SharingKey, Arc<OnceCell<Environment>>>> =
            Mutex::new(BTreeMap::new());
        let key = self.sharing_key(Location::caller());
        async move {
            let Some(key) = key else {
                return self.start().await;
            };
            let cell = lock(&STARTED).entry(key).or_default().clone();
            let start = async || Ok(Environment::shared(self.launch().await?));
            cell.get_or_try_init(start).await.cloned()
        }
    }

    /// Gives None if nothing can prove that another caller wants the same environment.
    fn sharing_key(&self, caller: &'static Location<'static>) -> Option<SharingKey> {
        let service = match &self.service {
            Some(service) => Some((service.identity?, service.webhook)),
            None => None,
        };
        Some(SharingKey {
            caller,
            settings: format!("{:?}", self.settings),
            service,
        })
    }
}

/// What two callers have in common if they may share an environment.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SharingKey {
    caller: &'static Location<'static>,
    settings: String,
    service: Option<(TypeId, Option<usize>)>,
}

/// A function or closure that holds no values is known by its type alone.
fn identity_of<F: 'static>(_: &F) -> Option<TypeId> {
    (size_of::<F>() == 0).then(TypeId::of::<F>)
}

/// Puts a service of this process in place of one entry, or of all.
fn serve_in_process(webhooks: &mut Vec<WebhookConfig>, position: Option<usize>) {
    let replaced = webhooks
        .get(position.unwrap_or_default())
        .cloned()
        .unwrap_or_default();
    let mut entry = WebhookConfig {
        in_process: true,
        service_account: replaced.service_account,
        writes: replaced.writes,
        ..WebhookConfig::default()
    };
    match position {
        Some(position) if position < webhooks.len() => {
            entry.service = replaced.service;
            webhooks[position] = entry;
        }
        Some(_) => webhooks.push(entry),
        None => *webhooks = vec![entry],
    }
}

impl fmt::Debug for Builder {
    /// The settings are left out, since a webhook's variables may hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("serves_in_process", &self.service.is_some())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
