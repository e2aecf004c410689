//! Takes a cluster through the stages of a plan, and proves that each is in effect.

use std::sync::Arc;

use serde_json::Value;

use super::{
    crds, identity,
    plan::{Item, Plan, generated},
    storage::Storage,
    store::Store,
    write_guard::{self, Guarded},
};
use crate::{
    cluster::{
        self, Cluster,
        barriers::{
            self, Markers, Write, parameters, policies, quotas, registrations, rights, witnesses,
        },
        client,
        isolation::{self, Origin},
    },
    hooks::routing::Router,
    host::runtime::lock,
    k8s::{
        crd::{self, Crd},
        object::{Fields, VALIDATING},
    },
    project::source::Problem,
    transcript::policies::witness,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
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

    /// Stores the part that seeds may hold, as far as the cluster has not started with it.
    pub async fn lay_foundation(&self) -> Result<(), Error> {
        let markers = self.markers();
        self.store.adapter.isolation.check_project().await?;
        lock(&markers.parameter_kinds).extend(self.plan.parameter_kinds.iter().cloned());
        // A server with no seed idles for a second before it makes its built-in objects.
        tokio::try_join!(self.put_missing_crds(), async {
            self.cluster.finish_starting().await?;
            Ok(markers.catalog.await_built_in().await?)
        })?;
        if self.cluster.contents.has_base {
            let policies = self.adapted(&self.plan.early_policies)?;
            markers.policies.assume(&policies);
        } else {
            self.put_base().await?;
        }
        self.cluster.remember().await;
        Ok(())
    }

    async fn put_missing_crds(&self) -> Result<(), Error> {
        let mut missing = self.plan.crds.clone();
        missing.retain(|crd| !self.cluster.contents.crds.contains(crd.value.name()));
        if missing.is_empty() {
            return Ok(());
        }
        let catalog = &self.markers().catalog;
        catalog
            .until("discovery to list CRDs", |discovery| {
                discovery.has_group(crd::GROUP)
            })
            .await?;
        let objects: Vec<_> = missing.iter().map(|crd| &crd.value).collect();
        if self.cluster.store_established(&objects).await? {
            return Ok(());
        }
        crds::install(&self.store, &missing).await
    }

    async fn put_base(&self) -> Result<(), Error> {
        let (plan, store, markers) = (self.plan, &self.store, self.markers());
        let isolation = store.adapter.isolation.as_ref();
        let own_namespace = [generated(markers.namespace())];
        tokio::try_join!(
            store.put_all(&own_namespace),
            store.put_all(&plan.namespaces)
        )?;
        store.put_all(&plan.rights).await?;
        let admitted = generated(identity::admitted_binding(isolation));
        store.put_all(&[admitted]).await?;
        barriers::role_aggregation::aggregate(markers).await?;
        rights::mark(markers, Markers::FIRST_NUMBER).await?;
        self.put_policies(&plan.early_policies).await
    }

    /// Waits until some CRDs, and the rights of the foundation, are in effect.
    async fn prove_kinds_and_rights(
        &self,
        items: &[Item<'_>],
        storage: Storage,
    ) -> Result<(), Error> {
        let markers = self.markers();
        let crds: Vec<_> = items
            .iter()
            .flat_map(|item| Crd::read(&item.value))
            .collect();
        let mut opened = crds.clone();
        opened.retain(|crd| storage.includes(crd, self.plan));
        tokio::try_join!(
            async {
                barriers::crds::open_storage(markers, &opened).await?;
                barriers::crds::await_listed(markers, &crds).await
            },
            rights::await_mark(markers, Markers::FIRST_NUMBER)
        )?;
        Ok(())
    }

    /// Does for a keeper all that needs neither the tap nor a secret, in place of the later stages.
    pub async fn make_ready(&self) -> Result<(), Error> {
        self.prove_kinds_and_rights(&self.plan.crds, Storage::All)
            .await?;
        self.cluster.complete_seed().await?;
        self.prove_addresses().await?;
        if !self.plan.early_policies.is_empty() {
            policies::await_mark(self.markers(), Markers::FIRST_NUMBER).await?;
        }
        Ok(())
    }

    /// Has hooks lead to the tap from now on.
    pub fn use_router(&self, router: Router) {
        let router = Arc::new(router);
        self.markers().beacon.get_or_init(|| router.clone());
        self.store.adapter.router.get_or_init(|| router);
    }

    /// Stores all else that a webhook may need as it starts.
    pub async fn prepare_for_servers(&self, storage: Storage) -> Result<(), Error> {
        let (plan, store) = (self.plan, &self.store);
        crds::install(store, &plan.converting_crds).await?;
        let mut unproved = plan.converting_crds.clone();
        if !self.cluster.contents.was_kept_ready {
            unproved.extend(plan.crds.iter().cloned());
        }
        self.prove_kinds_and_rights(&unproved, storage).await?;
        if plan
            .fixtures
            .iter()
            .any(|item| item.value.kind() == "Service")
        {
            self.prove_addresses().await?;
        }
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

    /// Waits until Services get addresses. A cluster that has been up for a while needs no proof.
    pub async fn prove_addresses(&self) -> Result<(), Error> {
        if self.cluster.is_ours && !self.cluster.contents.was_kept_ready {
            barriers::addresses::await_allocator(self.markers()).await?;
        }
        Ok(())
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
        Ok(self.prove_parameters().await?)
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

    /// Registers the hooks that show what mutating policies and match conditions do.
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

    async fn prove_parameters(&self) -> Result<(), client::Error> {
        let (plan, markers) = (self.plan, self.markers());
        let discovery = markers.catalog.current();
        let mut found = Vec::new();
        for fixture in plan.fixtures.iter().chain(&plan.converted_fixtures) {
            // A fixture whose kind is not served has been left out.
            if let Ok(resource) = discovery.of(&fixture.value)
                && parameters::is_parameter(markers, &resource)
            {
                found.push((resource, &fixture.value));
            }
        }
        let writes = found.iter().map(|(resource, object)| Write {
            resource,
            namespace: object.namespace(),
            name: object.name(),
        });
        parameters::prove_all(markers, &writes.collect::<Vec<_>>()).await
    }
}
