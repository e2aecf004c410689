//! LoadBalancer: it inherits from its service group, has an address of its own, and stays while
//! clusters use it.

mod endpoint;
mod owners;

use std::fmt::{Display, Write as _};

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::rand::SystemRandom;
use schemars::JsonSchema;
use serde::Deserialize;

use self::{
    endpoint::Endpoint,
    owners::{ACCOUNTS, BALANCERS, GROUPS, Group, GroupSpec, PREFIXES},
};
use super::{
    definition::Definition,
    kind::{Hook, Kind},
    rules::{Context, Rules, admit},
};
use crate::{
    addresses::{
        self,
        allocator::{Allocator, Settings},
        balancer::FINALIZER,
        claim::{Holder, LEASES, Write},
        prefix::PrefixSpec,
    },
    admission::{
        defaults::Defaults,
        lazy::{List, Opaque},
        object::Object,
        refusal::{FieldError, Refusal},
        resource::Resource,
        review::Operation::{Create, Delete, Update},
    },
    cluster::rights::{Right, Scope},
    values::{
        go_types::{EACH, GoField, GoType},
        pool::Address,
    },
};

pub const KIND: Kind = Kind {
    resource: BALANCERS,
    hooks: &[
        Hook::mutating("vloadbalancer.kb.io", &[Create]),
        Hook {
            // Other updates, such as the controller's of finalizers, work without this server.
            updated_fields: &[
                "envoy-replica-count",
                "gue-tunnel-endpoints",
                "proxy-if-info",
                "public-address",
                "public-ports",
            ],
            ..Hook::validating("vloadbalancer.kb.io", &[Create, Update, Delete])
        },
    ],
    rights: &[
        Right::everywhere(BALANCERS, &["get", "list", "watch"]),
        Right::everywhere(GROUPS, &["get"]),
        Right::everywhere(ACCOUNTS, &["get"]),
        Right {
            resource: PREFIXES,
            verbs: &["get", "list"],
            scope: Scope::PoolNamespace,
        },
        Right {
            resource: LEASES,
            verbs: &["get", "list", "watch", "create", "update", "delete"],
            scope: Scope::ClaimNamespace,
        },
    ],
    definitions: &[
        Definition::of::<Spec>(BALANCERS, &["lb", "lbs"]),
        Definition::of::<GroupSpec>(GROUPS, &["lbsg", "lbsgs"]),
        Definition::unread(ACCOUNTS),
        Definition::of::<PrefixSpec>(PREFIXES, &["sp", "sps"]),
    ],
    admit: admit::<Spec>,
};

/// The allocator for this kind's addresses.
pub fn allocator(pool_namespace: &str, claim_namespace: &str) -> Allocator {
    Allocator::new(&Settings {
        balancers: BALANCERS,
        prefixes: PREFIXES,
        pool_namespace,
        claim_namespace,
    })
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct Spec {
    display_name: String,
    public_address: String,
    tunnel_key: String,
    envoy_template: Option<Opaque>,
    envoy_replica_count: Option<i64>,
    upstream_clusters: List<String>,
    /// This is read so that an endpoint is never appended to something that is no list.
    endpoints: List<Opaque>,
}

impl Rules for Spec {
    const RESOURCE: Resource = BALANCERS;

    const GO_FIELDS: &[GoField] = &[
        (&["envoy-replica-count"], GoType::Int32),
        (
            &[
                "gue-tunnel-endpoints",
                EACH,
                "epic-endpoints",
                EACH,
                "epic-port",
                "port",
            ],
            GoType::Int32,
        ),
        (
            &[
                "gue-tunnel-endpoints",
                EACH,
                "epic-endpoints",
                EACH,
                "tunnel-id",
            ],
            GoType::Uint32,
        ),
        (&["proxy-if-info", EACH, "epic-port", "port"], GoType::Int32),
        (&["public-ports", EACH, "nodePort"], GoType::Int32),
        (&["public-ports", EACH, "port"], GoType::Int32),
        (&["public-ports", EACH, "targetPort"], GoType::IntOrString),
    ];

    async fn defaults(new: &Object<Self>, context: &Context<'_>) -> Result<Defaults, Refusal> {
        let namespace = &context.request.namespace;
        let _turn = context.cluster.take_turn(namespace).await?;
        let group = owners::group_of(&new.metadata, context).await?;
        let generated = new.metadata.generated_name();
        let holder = Holder::new(namespace, generated.as_ref().unwrap_or(&new.metadata.name));

        // The API server would refuse this create too, but only after it had tied up an address.
        // An apply that loses a race is different: the API server turns it into an update.
        if !context.request.is_apply()
            && context
                .cluster
                .metadata(&BALANCERS, namespace, &holder.name)
                .await?
                .is_some()
        {
            return Err(Refusal::already_exists(&BALANCERS, &holder.name));
        }

        let mut defaults = inherit(new, &group.spec)?;
        if new.spec.public_address.is_empty() {
            let endpoint = allocate(&holder, &new.spec, &group, context).await?;
            defaults.set(&["spec", "public-address"], endpoint.address.to_string());
            defaults.append(&["spec", "endpoints"], endpoint);
            // The claim and the DNS name both depend on the name.
            if let Some(name) = generated {
                defaults.set(&["metadata", "name"], name);
            }
        }
        Ok(defaults)
    }

    async fn create(new: &Object<Self>, context: &Context<'_>) -> Result<(), Refusal> {
        let _turn = context
            .cluster
            .take_turn(&context.request.namespace)
            .await?;
        owners::check(&new.metadata, context).await?;
        if new.spec.public_address.is_empty() {
            let cause = addresses::error::Error::NoAddress;
            return Err(allocation_failed(&holder_of(new, context), cause));
        }
        secure_address(new, &Write::new(&new.metadata.uid, ""), context).await
    }

    async fn update(
        new: &Object<Self>,
        old: &Object<Self>,
        context: &Context<'_>,
    ) -> Result<(), Refusal> {
        if !takes_new_address(&new.spec, &old.spec) {
            return Ok(());
        }
        let _turn = context
            .cluster
            .take_turn(&context.request.namespace)
            .await?;
        secure_address(new, &write_after(old), context).await
    }

    async fn delete(old: &Object<Self>, context: &mut Context<'_>) -> Result<(), Refusal> {
        if !old.spec.upstream_clusters.is_empty() {
            let mut clusters = String::new();
            for (index, cluster) in old.spec.upstream_clusters.items().enumerate() {
                let separator = if index == 0 { "" } else { " " };
                write!(clusters, "{separator}{cluster}").expect("a String takes any text");
            }
            let holder = holder_of(old, context);
            let message = format!("LB {holder} has upstream clusters, can't delete: [{clusters}]");
            return Err(Refusal::forbidden(message));
        }
        if !context.request.is_dry_run()
            && let Some(address) = old.spec.address()
            // The delete is allowed even if there is no time for this courtesy.
            && let Ok(_turn) = context.cluster.take_turn(&context.request.namespace).await
        {
            context
                .addresses
                .settle(&context.cluster, address, &write_after(old))
                .await;
        }
        Ok(())
    }

    async fn undo_defaults(new: &Object<Self>, context: &Context<'_>) {
        if !context.request.is_dry_run() {
            let holder = holder_of(new, context);
            context
                .addresses
                .give_back(&context.cluster, &holder, new.spec.address())
                .await;
        }
    }
}

impl Spec {
    fn address(&self) -> Option<Address> {
        self.public_address.parse().ok()
    }
}

fn holder_of(balancer: &Object<Spec>, context: &Context) -> Holder {
    Holder::new(&context.request.namespace, &balancer.metadata.name)
}

/// The update or delete that replaces a stored object.
fn write_after(stored: &Object<Spec>) -> Write {
    Write::new(&stored.metadata.uid, &stored.metadata.resource_version)
}

/// Clearing the address takes none, and neither does spelling it another way.
fn takes_new_address(new: &Spec, old: &Spec) -> bool {
    let is_unchanged = new.public_address == old.public_address;
    let is_respelled = new.address().is_some() && new.address() == old.address();
    !new.public_address.is_empty() && !is_unchanged && !is_respelled
}

/// The defaults that need no address.
fn inherit(new: &Object<Spec>, group: &GroupSpec) -> Result<Defaults, Refusal> {
    let mut defaults = Defaults::default();
    if !new
        .metadata
        .finalizers
        .items()
        .any(|finalizer| finalizer == FINALIZER)
    {
        defaults.append(&["metadata", "finalizers"], FINALIZER);
    }
    if new.spec.envoy_template.is_none()
        && let Some(template) = &group.envoy_template
    {
        defaults.set(&["spec", "envoy-template"], template);
    }
    if new.spec.envoy_replica_count.is_none_or(|count| count < 1) {
        defaults.set(
            &["spec", "envoy-replica-count"],
            group.envoy_replica_count.unwrap_or(1),
        );
    }
    if new.spec.tunnel_key.is_empty() {
        let key = ring::rand::generate::<[u8; 16]>(&SystemRandom::new())
            .map_err(|_| Refusal::forbidden("the system gave no random bytes for a tunnel key"))?;
        defaults.set(&["spec", "tunnel-key"], STANDARD.encode(key.expose()));
    }
    Ok(defaults)
}

/// Picks an address of the group's pool, and gives the DNS endpoint for it.
async fn allocate<'a>(
    holder: &Holder,
    spec: &Spec,
    group: &'a Group,
    context: &Context<'_>,
) -> Result<Endpoint<'a>, Refusal> {
    let Context {
        addresses, cluster, ..
    } = context;
    let pool = addresses.pool(cluster, &owners::pool_name(group)).await;
    let pool = pool.map_err(|error| allocation_failed(holder, error))?;
    let likely = addresses.preview(cluster, &pool, holder).await;
    let likely = likely.map_err(|error| allocation_failed(holder, error))?;

    // A short review can name a group whose template takes a millisecond.
    cluster.give_way(&holder.namespace).await;
    // A bad template refuses the create before anything is claimed.
    let endpoint = Endpoint::new(group, &holder.name, &spec.display_name, likely)?;
    if context.request.is_dry_run() {
        return Ok(endpoint);
    }
    let picked = addresses.pick(cluster, &pool, holder).await;
    let picked = picked.map_err(|error| allocation_failed(holder, error))?;
    if picked == likely {
        return Ok(endpoint);
    }
    let endpoint = Endpoint::new(group, &holder.name, &spec.display_name, picked);
    if endpoint.is_err() {
        addresses.give_back(cluster, holder, None).await;
    }
    endpoint
}

/// Refuses unless `write` may store the object's address, which is then claimed for it.
async fn secure_address(
    new: &Object<Spec>,
    write: &Write,
    context: &Context<'_>,
) -> Result<(), Refusal> {
    let Some(address) = new.spec.address() else {
        return Err(bad_address(&new.spec, "must be an IP address"));
    };
    let holder = holder_of(new, context);
    let write = (!context.request.is_dry_run()).then_some(write);
    match context
        .addresses
        .secure(&context.cluster, address, &holder, write)
        .await
    {
        Ok(()) => Ok(()),
        Err(held @ addresses::error::Error::Held) => Err(bad_address(&new.spec, held)),
        Err(error) => Err(allocation_failed(&holder, error)),
    }
}

fn bad_address(spec: &Spec, detail: impl Display) -> Refusal {
    Refusal::forbidden(FieldError::invalid(
        "spec.public-address",
        &spec.public_address,
        detail,
    ))
}

fn allocation_failed(holder: &Holder, cause: impl Display) -> Refusal {
    Refusal::forbidden(format_args!(
        "{holder} IP address allocation failed: {cause}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_registration_sends_every_update_of_a_go_field() {
        let sent = KIND.hooks[1].updated_fields;
        assert!(
            Spec::GO_FIELDS
                .iter()
                .all(|(path, _)| sent.contains(&path[0]))
        );
    }
}
