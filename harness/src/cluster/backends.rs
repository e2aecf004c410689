//! Where an API server comes from.
//!
//! A backend is one file with a `launch` function, which gives a [`ControlPlane`], and one line in
//! [`launch`].

pub(crate) mod engine;
mod existing;
#[cfg(feature = "k3s")]
mod k3s;
mod kind;
pub(crate) mod local;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use async_trait::async_trait;
use serde_json::Value;

use super::{
    Error, Route,
    client::{self, Access, Api, Reply, Request},
};
use crate::{
    host::{
        pki::Authority,
        process::{Child, Tail},
        runtime::Poll,
    },
    project::config::{Backend, Config, Version},
};

/// What a server makes in the background as it starts. All of it is there once these answer.
const LATE_PATHS: [&str; 6] = [
    "/readyz",
    "/api/v1/namespaces/default/services/kubernetes",
    "/api/v1/namespaces/default",
    "/api/v1/namespaces/kube-system",
    "/api/v1/namespaces/kube-public",
    "/api/v1/namespaces/kube-node-lease",
];

/// What a backend is given.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub config: &'a Config,
    /// A private folder that goes with the run.
    pub folder: &'a Path,
    /// The run's authority, for a backend that has none of its own.
    pub authority: &'a Authority,
    /// Identifies what [`ControlPlane::remember`] would save.
    pub foundation: &'a Foundation,
    pub reuse: Reuse,
}

/// The part of an installation that is the same on every run, as fingerprints.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Foundation {
    /// The namespaces, rights and policies, and which kinds the CRDs serve.
    pub base: String,
    /// Each CRD's content, by its name.
    pub crds: BTreeMap<String, String>,
}

/// Whether a plane that `admitkit up` keeps ready will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reuse {
    ReadyPlane,
    Never,
}

/// A control plane whose address is known, though it may not answer yet.
pub(super) struct Launched {
    pub access: Access,
    /// The ways by which it might reach the tap, the likeliest first.
    pub routes: Vec<Route>,
    pub plane: Box<dyn ControlPlane>,
}

/// How much of the foundation a control plane holds when it first answers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contents {
    pub has_base: bool,
    /// The names of the CRDs that it has.
    pub crds: BTreeSet<String>,
    /// Whether a keeper has started it, and has seen all of that take effect.
    pub was_kept_ready: bool,
}

/// Starts or joins a control plane of the config's backend.
pub(super) async fn launch(launch: Launch<'_>) -> Result<Launched, Error> {
    match launch.config.backend {
        Backend::Local => local::launch(launch).await,
        Backend::Kind => kind::launch(launch).await,
        Backend::Existing => existing::launch(launch).await,
        #[cfg(feature = "k3s")]
        Backend::K3s => k3s::launch(launch).await,
        #[cfg(not(feature = "k3s"))]
        Backend::K3s => Err(Error::backend(
            "the k3s backend needs admitkit's `k3s` feature",
        )),
    }
}

/// What differs between backends once they are launched.
///
/// The defaults describe a whole cluster that was made for this run and has no seeds.
#[async_trait]
pub(super) trait ControlPlane: Send + Sync {
    /// Removes it. The run may be killed before this, so it must also go by itself.
    async fn stop(&self);

    /// Whether it was made for this run, so that nobody else uses it.
    fn is_ours(&self) -> bool {
        true
    }

    /// Whether it runs a whole controller-manager of its own accord.
    fn has_controller_manager(&self) -> bool {
        true
    }

    /// Whether its loopback is surely ours, so that `tapAddress` has nothing to add.
    fn is_in_this_machines_network(&self) -> bool {
        false
    }

    /// Waits until it takes requests.
    async fn ready(&self, api: &Api) -> Result<Contents, Error> {
        first_answer(api).await?;
        fully_started(api).await?;
        Ok(Contents::default())
    }

    /// Waits for the built-in objects, if [`Self::ready`] has not. CRDs need none of them.
    async fn finish_starting(&self, _api: &Api) -> Result<(), client::Error> {
        Ok(())
    }

    /// Stores new CRDs as long established, all or none, if it has a short cut for that.
    async fn store_established(&self, _api: &Api, _crds: &[&Value]) -> Result<bool, Error> {
        Ok(false)
    }

    /// Its processes, if they are our children.
    fn processes(&self) -> Vec<&Child> {
        Vec::new()
    }

    /// Resolves, with the cause, once it is known to have died.
    async fn ended(&self) -> Error {
        std::future::pending().await
    }

    /// The end of the API server's log, if that is within reach.
    async fn log_tail(&self) -> Option<Tail> {
        None
    }

    /// Saves what it holds now as a seed.
    async fn remember(&self) {}

    /// Stores what no seed can hold.
    async fn complete_seed(&self, _api: &Api) -> Result<(), client::Error> {
        Ok(())
    }

    /// Starts the controllers that the config asks for, if they do not run already.
    async fn start_controllers(&self, _access: &Access, _api: &Api) -> Result<(), Error> {
        Ok(())
    }
}

/// A cluster that was there before the run, and stays.
struct Borrowed;

#[async_trait]
impl ControlPlane for Borrowed {
    async fn stop(&self) {}

    fn is_ours(&self) -> bool {
        false
    }

    async fn ready(&self, _api: &Api) -> Result<Contents, Error> {
        Ok(Contents::default())
    }
}

/// Waits until the server answers at all.
async fn first_answer(api: &Api) -> Result<(), client::Error> {
    let poll = Poll::within(client::PATIENCE);
    loop {
        match api.send(Request::get("/version")).await {
            Err(client::Error::Send(..)) if poll.again().await => {}
            answer => return answer.map(drop),
        }
    }
}

/// Waits until the server has finished starting, and has made the objects that it makes then.
async fn fully_started(api: &Api) -> Result<(), client::Error> {
    for path in LATE_PATHS {
        api.until(path, Request::get(path), Reply::is_ok).await?;
    }
    Ok(())
}

/// The release of an image for `version`: a published one if any is known, or else the likeliest.
fn release_for(version: Version, published: &[&str]) -> String {
    match published.iter().find(|release| version.accepts(release)) {
        Some(release) => (*release).to_owned(),
        None => format!("1.{}.{}", version.minor, version.patch.unwrap_or(0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_a_published_one_unless_another_is_asked_for() {
        for (asked, expected) in [("1.36", "1.36.4"), ("1.36.1", "1.36.1"), ("1.40", "1.40.0")] {
            assert_eq!(release_for(asked.parse().unwrap(), &["1.36.4"]), expected);
        }
    }
}
