//! Describes an environment, and starts it.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    panic::Location,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use tokio::sync::OnceCell;

use super::Environment;
use crate::{
    Backend, Result,
    config::{Config, ManifestCommand, Mask, WebhookConfig},
    environment::{Environment as RunningEnvironment, Serve, StartOptions},
    input::{Problems, Text, TextOr},
    project::Project,
    runtime::{self, lock},
    tap,
};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Describes an [`Environment`]. Relative paths start at the current folder, which under cargo is the package's.
#[derive(Default)]
#[must_use]
pub struct Builder {
    pub(super) config: Config,
    pub(super) problems: Problems,
    serve: Option<Serve>,
}

fn words(words: impl IntoIterator<Item = impl Into<String>>) -> Vec<Text> {
    words.into_iter().map(|word| Text(word.into())).collect()
}

impl Builder {
    /// Takes everything from an `admitkit.yaml`, in place of what was set before.
    pub fn config(mut self, path: impl AsRef<Path>) -> Self {
        self.config = Config::read(path.as_ref(), &mut self.problems).unwrap_or_default();
        self
    }

    /// Adds a file or a folder of manifests.
    pub fn manifests(mut self, path: impl AsRef<Path>) -> Self {
        self.config
            .manifests
            .0
            .push(TextOr::Short(absolute(path.as_ref())));
        self
    }

    /// Adds the manifests that a command prints.
    pub fn manifests_from(mut self, command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.config.manifests.0.push(TextOr::Long(ManifestCommand {
            command: words(command),
        }));
        self
    }

    /// Chooses the Kubernetes version, such as `"1.34"`.
    pub fn kubernetes(mut self, version: &str) -> Self {
        let version = version
            .parse()
            .map_err(|cause: String| self.config.place.problem(cause));
        self.config.kubernetes = self.problems.keep(version).unwrap_or_default();
        self
    }

    /// Chooses where the API server runs.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.config.backend = backend;
        self
    }

    /// Names the kind cluster or the kubeconfig context.
    pub fn cluster(mut self, name: impl Into<String>) -> Self {
        self.config.cluster = Some(name.into());
        self
    }

    /// Passes kube-apiserver one more flag.
    pub fn api_server_arg(mut self, flag: impl Into<String>) -> Self {
        self.config.api_server_args.push(flag.into());
        self
    }

    /// Runs the garbage collector on `local` too.
    pub fn controllers(mut self) -> Self {
        self.config.controllers = true;
        self
    }

    /// Hides a kind's field in transcripts. `path` is a JSON Pointer, in which `*` matches any key or index.
    pub fn mask(mut self, kind: &str, path: &str) -> Self {
        self.config.mask.push(Mask::field(Some(kind), path));
        self
    }

    /// The one webhook that the next settings are about.
    fn entry(&mut self) -> &mut WebhookConfig {
        self.config.webhooks.resize_with(1, WebhookConfig::default);
        &mut self.config.webhooks[0]
    }

    /// Runs the webhook as a process, with the placeholders of `admitkit.yaml`, such as `{port}` and `{certDir}`.
    pub fn command(mut self, command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.entry().command = words(command);
        self
    }

    /// Runs this many processes, which the tap calls in turn.
    pub fn replicas(mut self, count: NonZeroUsize) -> Self {
        self.entry().replicas = Some(count);
        self
    }

    /// Gives the webhook only the rights of this `namespace/name`, in place of an admin's.
    pub fn service_account(mut self, account: impl Into<String>) -> Self {
        self.entry().service_account = Some(account.into());
        self
    }

    /// Serves every hook in this process, in place of any `command`. An axum `Router` is such a service.
    pub fn serve<S, B>(mut self, service: impl FnOnce(kube::Client) -> S + Send + 'static) -> Self
    where
        S: tower_service::Service<
                Request<Incoming>,
                Response = Response<B>,
                Error: Into<BoxError>,
                Future: Send + 'static,
            >,
        S: Clone + Send + 'static,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let service_account = self.entry().service_account.take();
        *self.entry() = WebhookConfig {
            in_process: true,
            service_account,
            ..WebhookConfig::default()
        };
        self.serve = Some(Box::new(|client| tap::serve_plain(service(client))));
        self
    }

    /// Starts an environment for this caller alone.
    pub async fn start(self) -> Result<Environment> {
        let Self {
            config,
            mut problems,
            serve,
        } = self;
        runtime::run(async move {
            let project = Project::new(config, &mut problems);
            let project = Arc::new(problems.or(project)?);
            Ok(Environment(Arc::new(
                RunningEnvironment::start(
                    project,
                    StartOptions {
                        serve,
                        ..StartOptions::default()
                    },
                )
                .await?,
            )))
        })
        .await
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

    /// Starts one environment for all that call this from the same line with the same settings, such as a helper of
    /// your tests. It lasts as long as the process.
    #[track_caller]
    pub fn start_shared(self) -> impl Future<Output = Result<Environment>> + Send {
        static SHARED: Mutex<BTreeMap<String, Arc<OnceCell<Environment>>>> =
            Mutex::new(BTreeMap::new());
        let cell = lock(&SHARED)
            .entry(format!("{} {:?}", Location::caller(), self.config))
            .or_default()
            .clone();
        async move { cell.get_or_try_init(|| self.start()).await.cloned() }
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}
