//! A started environment, as a test holds it.

use std::{fmt, path::PathBuf, sync::Arc};

use super::{
    Builder, Namespace, NamespaceBuilder, Replica,
    sharing::{Lease, Sharing},
};
use crate::{Result, environment, host::runtime};

/// A control plane with manifests installed and webhooks ready.
///
/// Clones share it. It runs on threads of its own, so it outlives any one test's runtime. It stops
/// with the last clone, and at the latest with the process, however that ends.
#[derive(Clone)]
pub struct Environment {
    pub(super) running: Arc<environment::Environment>,
    /// Keeps apart the tests that use it, unless it belongs to one.
    sharing: Option<Arc<Sharing>>,
}

impl Environment {
    /// Starts from nothing: no manifests, no webhook, the `local` backend.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn private(running: Arc<environment::Environment>) -> Self {
        Self {
            running,
            sharing: None,
        }
    }

    pub(super) fn shared(running: Arc<environment::Environment>) -> Self {
        Self {
            sharing: Some(Arc::new(Sharing::new(running.clone()))),
            running,
        }
    }

    /// The calling test's lease, if the environment is shared.
    pub(super) fn lease(&self) -> Option<Arc<Lease>> {
        self.sharing.as_deref().map(Sharing::lease)
    }

    /// A fresh namespace, for one test's requests.
    pub async fn namespace(&self) -> Result<Namespace> {
        self.namespace_with().await
    }

    /// A fresh namespace with labels, for hooks that select by them.
    pub async fn labelled_namespace<S: Into<String>>(
        &self,
        labels: impl IntoIterator<Item = (S, S)>,
    ) -> Result<Namespace> {
        let mut builder = self.namespace_with();
        for (key, value) in labels {
            builder = builder.label(key, value);
        }
        builder.await
    }

    /// A fresh namespace, with what a scenario can say beside its steps. Await it to make it.
    pub fn namespace_with(&self) -> NamespaceBuilder {
        NamespaceBuilder::new(self.clone())
    }

    /// An admin's client, on the caller's runtime.
    ///
    /// Hooks see its requests, but nothing records them or takes them back.
    pub async fn client(&self) -> Result<kube::Client> {
        let client = self.running.access().client().await;
        Ok(client.map_err(environment::Error::from)?)
    }

    /// A file with the same access as [`Self::client`].
    pub fn kubeconfig(&self) -> Result<PathBuf> {
        Ok(self
            .running
            .kubeconfig()
            .map_err(environment::Error::from)?)
    }

    /// The webhooks' processes, in the order of the config.
    pub fn replicas(&self) -> Vec<Replica> {
        let mut replicas = Vec::new();
        for (webhook, server) in self.running.webhooks.iter().enumerate() {
            for index in 0..server.replicas.len() {
                replicas.push(Replica::new(self.clone(), webhook, index));
            }
        }
        replicas
    }

    /// Stops it now, for every clone, and waits until its processes and files are gone.
    pub async fn stop(self) {
        runtime::run(async move {
            for path in self.running.stop().await {
                eprintln!("warning: admitkit could not remove {path}");
            }
        })
        .await;
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment")
            .field("backend", &self.running.project.config.backend)
            .field("kubernetes", &self.running.cluster.version)
            .field("is_shared", &self.sharing.is_some())
            .finish_non_exhaustive()
    }
}
