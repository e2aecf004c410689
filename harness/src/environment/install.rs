//! Puts manifests into the cluster, routed through the tap, and proves that they are in effect.

mod aggregate;
mod barrier;
mod crd;
mod guard;
mod plan;
mod policy;
mod removal;
mod routing;
mod sweep;
mod tenancy;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, OnceLock},
};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use self::barrier::Barrier;
pub(crate) use self::{
    guard::Observed,
    plan::Plan,
    removal::{Undo, undo},
    tenancy::Tenancy,
};
use crate::{
    api::{self, Api, Discovery, Reply, Request, Resource},
    cluster::Cluster,
    input::{Document, Problem},
    object::{Fields, RBAC_GROUP},
    pki::Authority,
    project::Project,
    runtime::{Poll, lock},
    tap::{Listener, Tap, Upstream},
};

/// Enough to hide each request's latency, and few enough for a throttled cluster.
const CONCURRENT_REQUESTS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Api(#[from] api::Error),
    #[error("{0}")]
    Manifest(Box<Problem>),
    #[error("cannot open the tap")]
    Listen(#[source] std::io::Error),
    #[error(
        "the API server cannot reach this machine (tried {0}); allow it through the firewall, or name an address \
         that it can reach with `tapAddress`"
    )]
    Unreachable(String),
    #[error("cannot share this cluster: {0}")]
    Conflict(String),
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Manifest(problem.into())
    }
}

pub(crate) struct Installer {
    api: Api,
    tap: Arc<Tap>,
    authority: Arc<Authority>,
    project: Arc<Project>,
    /// One for each entry of `webhooks`.
    upstreams: Vec<Arc<Upstream>>,
    listener: OnceLock<Listener>,
    discovery: Mutex<Arc<Discovery>>,
    barrier: Barrier,
    /// The apiVersion and kind of each kind that policies take parameters from.
    parameter_kinds: Mutex<BTreeSet<(String, String)>>,
    has_controllers: bool,
    /// Present on a cluster that others use.
    pub tenancy: Option<Tenancy>,
    /// What the cluster does not serve, and so was left out.
    pub unserved: Mutex<Vec<String>>,
}

async fn try_each_concurrently<T, F: Future<Output = Result<(), Error>>>(
    items: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> F,
) -> Result<(), Error> {
    let jobs: Vec<_> = items.into_iter().map(work).collect();
    stream::iter(jobs)
        .buffer_unordered(CONCURRENT_REQUESTS)
        .try_collect()
        .await
}

impl Installer {
    pub async fn new(
        cluster: &Cluster,
        project: Arc<Project>,
        tap: Arc<Tap>,
        authority: Arc<Authority>,
        upstreams: Vec<Arc<Upstream>>,
    ) -> Result<Self, Error> {
        let api = cluster.api.clone();
        let discovery = Arc::new(complete_discovery(&api).await?);
        let tenancy = if cluster.is_ours {
            None
        } else {
            Some(Tenancy::begin(&api).await?)
        };
        Ok(Self {
            barrier: Barrier::new(tenancy.as_ref()),
            discovery: Mutex::new(discovery),
            parameter_kinds: Mutex::new(policy::parameter_kinds(
                project
                    .manifests
                    .objects()
                    .filter(|_| !project.config.is_deployed()),
            )),
            has_controllers: cluster.is_complete(),
            listener: OnceLock::new(),
            unserved: Mutex::default(),
            api,
            tap,
            authority,
            project,
            upstreams,
            tenancy,
        })
    }

    pub fn discovery(&self) -> Arc<Discovery> {
        lock(&self.discovery).clone()
    }

    /// The group whose members have every right, without being `system:masters`.
    pub fn admitted_group(&self) -> String {
        format!("{}:admitted", self.barrier.name)
    }

    /// Everything that a webhook needs before it starts.
    pub async fn lay_foundation(&self, plan: &Plan, cluster: &Cluster) -> Result<(), Error> {
        if let Some(tenancy) = &self.tenancy {
            tenancy.check(&self.project).await?;
        }
        if !cluster.is_preloaded {
            self.put_all(&self.barrier.namespace()).await?;
            tokio::try_join!(self.put_all(&plan.namespaces), self.put_crds(&plan.crds))?;
            self.put_all(&plan.rights).await?;
            self.put_all(&self.barrier.admitted(&self.admitted_group()))
                .await?;
            self.aggregate_roles().await?;
            self.mark_rights(0).await?;
            self.put_policies(&plan.early_policies).await?;
            cluster.remember().await;
        }
        if plan.uses_tap {
            self.open_tap(&cluster.routes).await?;
        }
        self.put_crds(&plan.converting_crds).await?;
        let crds = plan
            .crds
            .iter()
            .chain(&plan.converting_crds)
            .map(|crd| &crd.value)
            .collect();
        tokio::try_join!(self.await_crds(crds), self.await_rights(0))?;
        tokio::try_join!(self.put_all(&plan.fixtures), async {
            Ok(cluster.complete_seed().await?)
        })?;
        self.put_policies(&plan.late_policies).await
    }

    /// Registers the hooks. Until their webhooks are ready, the tap lets through what is not a step.
    pub async fn register(&self, plan: &Plan, observed: &[Observed]) -> Result<(), Error> {
        if plan.uses_tap {
            tokio::try_join!(
                self.put_all(&plan.registrations),
                self.write_markers(self.guard(observed))
            )?;
            self.prove_hooks().await?;
        }
        Ok(())
    }

    /// What needs a running webhook, and the last proofs.
    pub async fn finish(&self, plan: &Plan) -> Result<(), Error> {
        self.put_all(&plan.converted_fixtures).await?;
        if !(plan.early_policies.is_empty() && plan.late_policies.is_empty()) {
            self.await_policies(0).await?;
            let fixtures = plan
                .fixtures
                .iter()
                .chain(&plan.converted_fixtures)
                .map(|fixture| &fixture.value);
            try_each_concurrently(
                fixtures.filter(|fixture| self.is_parameter(fixture)),
                |fixture| self.prove_parameter(fixture),
            )
            .await?;
        }
        Ok(())
    }

    /// Waits until a step's write is in effect, for the kinds that the API server itself acts on through a cache.
    pub async fn prove(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<(), Error> {
        let object = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": {"name": name, "namespace": namespace}});
        if resource.group == RBAC_GROUP {
            if resource.kind == "ClusterRole" {
                self.aggregate_roles().await?;
            }
            self.prove_rights().await?;
        } else if object.is_policy() || object.is_policy_binding() {
            self.prove_policies().await?;
        } else if object.is_crd() {
            self.prove_crd(name).await?;
        } else if object.is_registration()
            || (object.is_namespace() && self.listener.get().is_some())
        {
            self.prove_hooks().await?;
        } else if object.is_namespace() {
            self.prove_namespaces().await?;
        }
        if self.is_parameter(&object) && !name.is_empty() {
            self.prove_parameter(&object).await?;
        }
        Ok(())
    }

    async fn put_all(&self, documents: &[Document]) -> Result<(), Error> {
        try_each_concurrently(documents, |document| async move {
            self.put(document).await.map(drop)
        })
        .await
    }

    /// Stores one manifest. False if it was left out, or was there already and is someone else's.
    async fn put(&self, Document { value, place }: &Document) -> Result<bool, Error> {
        let discovery = self.discovery();
        let resource = match discovery.of(value) {
            Ok(resource) => resource,
            // In a group that is served, an unknown kind or version is a mistake, and leaving it out would hide that.
            Err(_) if !discovery.has_group(value.group()) => {
                lock(&self.unserved).push(value.title());
                return Ok(false);
            }
            Err(cause) => return Err(place.problem(cause).into()),
        };
        let mut object = value.clone();
        self.prepare(&mut object, place, true)?;
        if resource.namespaced && object.namespace().is_empty() {
            object["metadata"]["namespace"] = "default".into();
        }
        let status = object
            .as_object_mut()
            .and_then(|fields| fields.remove("status"));
        let path = resource.path(object.namespace(), object.name());
        let reply = if let Some(tenancy) = &self.tenancy {
            tenancy.share(&resource, object).await?
        } else {
            let create = Request::post(resource.collection(object.namespace()), &object)
                .with("fieldValidation", "Strict");
            match self.api.send(create).await? {
                Reply { code: 409, .. } => {
                    Some(self.api.send(Request::apply(&path, &object)).await?)
                }
                reply => Some(reply),
            }
        };
        let Some(reply) = reply else { return Ok(false) };
        if matches!(reply.code, 400 | 403 | 404 | 413 | 422) {
            let message = format!(
                "the API server refused {}: {}",
                value.title(),
                reply.body.text("/message")
            );
            return Err(place
                .problem(message)
                .help("if no hook needs it, `exclude` in the config leaves it out")
                .into());
        }
        reply.ok()?;
        if let Some(patch) = status_patch(&resource, value, status) {
            self.api
                .call(Request::merge(format!("{path}/status"), &patch))
                .await?;
        }
        Ok(true)
    }

    /// Creates the account that Pods need, which no controller does on `local`.
    pub async fn ensure_default_account(&self, namespace: &str) -> Result<(), api::Error> {
        let accounts = format!(
            "/api/v1/namespaces/{}/serviceaccounts",
            api::encode(namespace)
        );
        self.api
            .send(Request::post(
                accounts,
                &json!({"metadata": {"name": "default"}}),
            ))
            .await?
            .unless(&[403, 404, 409])
            .map(drop)
    }
}

/// The patch that stores a written `status`, for the kinds whose status the server does not own.
pub(crate) fn status_patch(
    resource: &Resource,
    object: &Value,
    status: Option<Value>,
) -> Option<Value> {
    let is_writable = resource.has_subresource("status")
        && !object.is_crd()
        && !object.is_namespace()
        && !object.is_policy();
    status
        .filter(|status| is_writable && status.as_object().is_some_and(|fields| !fields.is_empty()))
        .map(|s| json!({"status": s}))
}

/// A server that has just started lists its groups one by one.
async fn complete_discovery(api: &Api) -> Result<Discovery, api::Error> {
    let poll = Poll::within(api::PATIENCE);
    let services = api
        .until(
            "the list of APIs",
            Request::get("/apis/apiregistration.k8s.io/v1/apiservices"),
            Reply::is_ok,
        )
        .await?;
    let is_built_in = |service: &&Value| {
        service.text("/metadata/labels/kube-aggregator.kubernetes.io~1automanaged") == "onstart"
    };
    loop {
        let discovery = Discovery::fetch(api).await;
        let is_complete = |discovery: &Discovery| {
            let mut built_in = services.body.items("/items").iter().filter(is_built_in);
            built_in.all(|service| {
                discovery.serves(service.text("/spec/group"), service.text("/spec/version"))
            })
        };
        if discovery.as_ref().is_ok_and(is_complete) || !poll.again().await {
            return discovery;
        }
    }
}
