//! Takes a cluster through the stages of a plan, and proves that each is in effect.

use std::sync::Arc;

use super::{
    crds, identity,
    plan::{Item, Plan, generated},
    store::Store,
    write_guard::{self, Guarded},
};
use crate::{
    cluster::{
        Cluster,
        barriers::{self, Markers, Write, parameters, policies, registrations, rights},
        client,
        concurrency::try_each_concurrently,
        isolation,
    },
    hooks::routing::Router,
    host::runtime::lock,
    k8s::{
        crd::Crd,
        object::{Fields, VALIDATING},
    },
    project::source::Problem,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error("{0}")]
    Manifest(Box<Problem>),
    #[error("cannot open the tap")]
    Listen(#[source] std::io::Error),
    #[error(
        "the API server cannot reach this machine (tried {0}); allow it through the firewall, or \
         name an address that it can reach with `tapAddress`"
    )]
    Unreachable(String),
    #[error(transparent)]
    Isolation(isolation::Error),
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Manifest(problem.into())
    }
}

impl From<isolation::Error> for Error {
    fn from(error: isolation::Error) -> Self {
        match error {
            isolation::Error::Api(error) => Self::Api(error),
            error => Self::Isolation(error),
        }
    }
}

/// The stages of one installation. They are to be called in the order in which they stand here.
pub struct Installer<'a> {
    pub plan: &'a Plan<'a>,
    pub cluster: &'a Cluster,
    pub store: Store<'a>,
}

impl Installer<'_> {
    fn markers(&self) -> &Markers {
        self.store.markers
    }

    /// Stores the part that a seed may hold, unless the cluster has started from such a seed.
    pub async fn lay_foundation(&self) -> Result<(), Error> {
        let (plan, store, markers) = (self.plan, &self.store, self.markers());
        let isolation = store.adapter.isolation.as_ref();
        isolation.check_project().await?;
        lock(&markers.parameter_kinds).extend(plan.parameter_kinds.iter().cloned());
        if self.cluster.is_preloaded {
            return Ok(());
        }
        store.put_all(&[generated(markers.namespace())]).await?;
        tokio::try_join!(
            store.put_all(&plan.namespaces),
            crds::install(store, &plan.crds)
        )?;
        store.put_all(&plan.rights).await?;
        let admitted = generated(identity::admitted_binding(isolation));
        store.put_all(&[admitted]).await?;
        barriers::role_aggregation::aggregate(markers).await?;
        rights::mark(markers, Markers::FIRST_NUMBER).await?;
        self.put_policies(&plan.early_policies).await?;
        self.cluster.remember().await;
        Ok(())
    }

    /// Has hooks lead to the tap from now on.
    pub fn use_router(&self, router: Router) {
        let router = Arc::new(router);
        self.markers().beacon.get_or_init(|| router.clone());
        self.store.adapter.router.get_or_init(|| router);
    }

    /// Stores all else that a webhook may need as it starts.
    pub async fn prepare_for_servers(&self) -> Result<(), Error> {
        let (plan, store, markers) = (self.plan, &self.store, self.markers());
        crds::install(store, &plan.converting_crds).await?;
        let items = plan.crds.iter().chain(&plan.converting_crds);
        let crds: Vec<_> = items.flat_map(|item| Crd::read(&item.value)).collect();
        tokio::try_join!(
            barriers::crds::await_served(markers, &crds),
            rights::await_mark(markers, Markers::FIRST_NUMBER)
        )?;
        tokio::try_join!(store.put_all(&plan.fixtures), async {
            Ok(self.cluster.complete_seed().await?)
        })?;
        store.put_all(&plan.workloads).await?;
        self.put_policies(&plan.late_policies).await
    }

    /// Registers the hooks. Until their servers are ready, the tap lets through all but steps.
    pub async fn register(&self, guarded: &[Guarded]) -> Result<(), Error> {
        let adapter = self.store.adapter;
        let Some(router) = adapter.router.get() else {
            return Ok(());
        };
        tokio::try_join!(
            self.store.put_all(&self.plan.registrations),
            self.guard_writes(guarded, router),
            self.put_service(router),
        )?;
        adapter.guard.watch(&self.markers().api);
        Ok(())
    }

    async fn put_service(&self, router: &Router) -> Result<(), Error> {
        match router.service() {
            Some(service) => Ok(self.markers().write(service).await?),
            None => Ok(()),
        }
    }

    /// Stores what needs a running webhook, and makes the last proofs.
    pub async fn finish(&self) -> Result<(), Error> {
        let plan = self.plan;
        self.store.put_all(&plan.converted_fixtures).await?;
        if !plan.has_policies() {
            return Ok(());
        }
        policies::await_mark(self.markers(), Markers::FIRST_NUMBER).await?;
        let fixtures = plan.fixtures.iter().chain(&plan.converted_fixtures);
        try_each_concurrently(fixtures, |fixture| self.prove_if_parameter(fixture)).await?;
        Ok(())
    }

    async fn put_policies(&self, items: &[Item<'_>]) -> Result<(), Error> {
        if items.is_empty() {
            return Ok(());
        }
        self.store.put_all(items).await?;
        let kinds = &self.plan.parameter_kinds;
        Ok(policies::mark(self.markers(), Markers::FIRST_NUMBER, kinds).await?)
    }

    async fn guard_writes(&self, guarded: &[Guarded], router: &Router) -> Result<(), Error> {
        let (markers, adapter) = (self.markers(), self.store.adapter);
        let manifests = &adapter.project.manifests;
        let hooks = write_guard::hooks(guarded, router, adapter.isolation.as_ref(), manifests);
        if hooks.is_empty() {
            return Ok(());
        }
        let registration = registrations::registration(markers, VALIDATING, "-guard", &hooks);
        Ok(markers.write(registration).await?)
    }

    async fn prove_if_parameter(&self, fixture: &Item<'_>) -> Result<(), client::Error> {
        let (markers, object) = (self.markers(), &fixture.value);
        // A fixture whose kind is not served has been left out.
        let Ok(resource) = markers.catalog.current().of(object) else {
            return Ok(());
        };
        if !parameters::is_parameter(markers, &resource) {
            return Ok(());
        }
        let write = Write {
            resource: &resource,
            namespace: object.namespace(),
            name: object.name(),
        };
        parameters::prove(markers, write).await
    }
}
