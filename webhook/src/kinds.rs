//! The table of kinds, from which routes, registrations, RBAC and CRDs come, and what holds for all of them.

mod definition;
pub(crate) mod gcp_managed_cluster;
pub(crate) mod kuberlogic_service;
pub(crate) mod load_balancer;
pub(crate) mod machine_deployment;
pub(crate) mod subnet;

use futures::{FutureExt, future::BoxFuture};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

pub(crate) use self::definition::Definition;
use crate::{
    addresses::Addresses,
    admission::defaults::Defaults,
    admission::object::{self, Object},
    admission::refusal::Refusal,
    admission::review::{Operation, Request, Verdict},
    cluster::Cluster,
};

/// Every kind that the server admits.
pub const ALL: [&Kind; 5] = [
    &load_balancer::KIND,
    &gcp_managed_cluster::KIND,
    &subnet::KIND,
    &kuberlogic_service::KIND,
    &machine_deployment::KIND,
];

/// Finds a kind by its name, in any letter case.
pub fn named(name: &str) -> Result<&'static Kind, String> {
    ALL.into_iter()
        .find(|kind| kind.resource.kind.eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            format!(
                "the kinds are {}",
                ALL.map(|kind| kind.resource.kind).join(", ")
            )
        })
}

/// One row of the table.
#[derive(Debug)]
pub struct Kind {
    /// What it admits.
    pub resource: Resource,
    pub(crate) hooks: &'static [Hook],
    /// What its hooks do in any namespace.
    pub(crate) needs: &'static [(Resource, &'static [&'static str])],
    /// Its CRD, and those of the kinds that it reads.
    pub(crate) definitions: &'static [Definition],
    pub(crate) admit:
        for<'a> fn(Phase, &'a Request<'a>, &'a mut Context<'_>) -> BoxFuture<'a, Verdict>,
}

/// A kind's names in the API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "Kubernetes' own terms")]
pub struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

#[derive(Debug)]
pub(crate) struct Hook {
    pub phase: Phase,
    pub name: &'static str,
    pub operations: &'static [Operation],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

impl Kind {
    /// The URL path of each of its hooks.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.hooks.iter().map(|hook| self.path(hook.phase))
    }

    pub(crate) fn path(&self, phase: Phase) -> String {
        let Resource {
            group,
            version,
            kind,
            ..
        } = self.resource;
        format!(
            "/{}-{}-{version}-{}",
            phase.name(),
            group.replace('.', "-"),
            kind.to_lowercase()
        )
    }

    pub(crate) fn claims_addresses(&self) -> bool {
        self.resource == load_balancer::KIND.resource
    }
}

/// What a hook has besides the objects.
pub(crate) struct Context<'a> {
    pub cluster: Cluster<'a>,
    pub addresses: &'a Addresses,
    pub namespace: &'a str,
    pub dry_run: bool,
    pub warnings: Vec<String>,
}

/// A kind's rules, implemented on the view of its spec. What is left out allows the request as it is.
pub(crate) trait Rules: DeserializeOwned + Default + Send + Sync + 'static {
    fn defaults(
        _new: &Object<Self>,
        _: &Context,
    ) -> impl Future<Output = Result<Defaults, Refusal>> + Send {
        async { Ok(Defaults::default()) }
    }

    fn create(
        _new: &Object<Self>,
        _: &Context,
    ) -> impl Future<Output = Result<(), Refusal>> + Send {
        async { Ok(()) }
    }

    fn update(_new: &Object<Self>, _old: &Object<Self>) -> Result<(), Refusal> {
        Ok(())
    }

    fn delete(
        _old: &Object<Self>,
        _: &mut Context,
    ) -> impl Future<Output = Result<(), Refusal>> + Send {
        async { Ok(()) }
    }
}

pub(crate) fn admit<'a, Spec: Rules>(
    phase: Phase,
    request: &'a Request<'a>,
    context: &'a mut Context<'_>,
) -> BoxFuture<'a, Verdict> {
    let new = || object::view::<Object<Spec>>("object", request.object);
    let old = || object::view::<Object<Spec>>("oldObject", request.old_object);
    async move {
        match (phase, request.operation) {
            (Phase::Mutate, Operation::Update) if is_terminating(request) => {}
            (Phase::Mutate, Operation::Create | Operation::Update) => {
                let defaults = Spec::defaults(&new()?, context).await?;
                return Ok(request.object.and_then(|object| defaults.patch(object)));
            }
            (Phase::Validate, Operation::Create) => Spec::create(&new()?, context).await?,
            // An object that has become invalid must still be able to lose its finalizers.
            (Phase::Validate, Operation::Update)
                if is_terminating(request) && keeps_spec(request)? => {}
            (Phase::Validate, Operation::Update) => Spec::update(&new()?, &old()?)?,
            (Phase::Validate, Operation::Delete) => Spec::delete(&old()?, context).await?,
            (Phase::Mutate, Operation::Delete) | (_, Operation::Connect) => {}
        }
        Ok(None)
    }
    .boxed()
}

fn is_terminating(request: &Request) -> bool {
    // The search spares nearly every update a parse.
    request
        .old_object
        .is_some_and(|old| old.get().contains("deletionTimestamp"))
        && object::view::<Object<IgnoredAny>>("oldObject", request.old_object)
            .is_ok_and(|old| old.metadata.deletion_timestamp.is_some())
}

fn keeps_spec(request: &Request) -> Result<bool, Refusal> {
    let new: Object<Value> = object::view("object", request.object)?;
    let old: Object<Value> = object::view("oldObject", request.old_object)?;
    Ok(new.spec == old.spec)
}
