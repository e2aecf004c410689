//! Takes a cluster through the stages of a plan, and proves that each is in effect.

use std::sync::Arc;

use serde_json::Value;

use super::{
    crds, identity,
    plan::{Item, Plan, generated},
    store::Store,
    write_guard::{self, Guarded},
};
use crate::{
    cluster::{
        Cluster,
        barriers::{
            self, Markers, Write, parameters, policies, quotas, registrations, rights, witnesses,
        },
        client,
        concurrency::try_each_concurrently,
        isolation::{self, Origin},
    },
    hooks::routing::Router,
    host::runtime::lock,
    k8s::{
        crd::Crd,
        object::{Fields, VALIDATING},
    },
    project::source::Problem,
    transcript::policies::witness,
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
            markers
                .policies
                .assume(&self.adapted(&plan.early_policies)?);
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
        self.put_onlookers().await?;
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
        for quota in plan
            .fixtures
            .iter()
            .filter(|item| item.value.kind() == quotas::KIND)
        {
            self.settle(&quota.value).await?;
        }
        if !plan.has_policies() {
            return Ok(());
        }
        policies::await_mark(self.markers(), Markers::FIRST_NUMBER).await?;
        let fixtures = plan.fixtures.iter().chain(&plan.converted_fixtures);
        try_each_concurrently(fixtures, |fixture| self.prove_if_parameter(fixture)).await?;
        Ok(())
    }

    /// Policies and bindings as they are stored.
    fn adapted(&self, items: &[Item<'_>]) -> Result<Vec<Value>, Error> {
        let discovery = self.markers().catalog.current();
        let mut objects = Vec::new();
        for item in items {
            let mut object = item.value.clone();
            self.store
                .adapter
                .adapt(&mut object, Origin::Manifest, &item.place, &discovery)?;
            objects.push(object);
        }
        Ok(objects)
    }

    /// Registers the hooks by which the harness sees what mutating policies and match conditions do.
    async fn put_onlookers(&self) -> Result<(), Error> {
        let (markers, adapter) = (self.markers(), self.store.adapter);
        if adapter.project.has_mutating_policies {
            policies::register_observer(markers).await?;
        }
        let registrations = self.plan.registrations.iter().map(|item| &item.value);
        for registration in registrations.filter(|object| witness::is_needed_by(object)) {
            let Ok(resource) = markers.catalog.current().of(registration) else {
                continue;
            };
            let name = format!("{}{}", registration.name(), adapter.isolation.name_suffix());
            witnesses::follow(
                markers,
                Write {
                    resource: &resource,
                    namespace: "",
                    name: &name,
                },
            )
            .await?;
        }
        Ok(())
    }

    async fn put_policies(&self, items: &[Item<'_>]) -> Result<(), Error> {
        if items.is_empty() {
            return Ok(());
        }
        self.store.put_all(items).await?;
        let markers = self.markers();
        markers
            .policies
            .follow(markers, &self.adapted(items)?)
            .await?;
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

    async fn settle(&self, fixture: &Value) -> Result<(), client::Error> {
        let Ok(resource) = self.markers().catalog.current().of(fixture) else {
            return Ok(());
        };
        let namespace = Some(fixture.namespace()).filter(|stated| !stated.is_empty());
        let write = Write {
            resource: &resource,
            namespace: namespace.unwrap_or("default"),
            name: fixture.name(),
        };
        barriers::settle(self.markers(), write).await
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
