//! LoadBalancer: it inherits from its service group, gets an address of its own, and stays while clusters use it.

mod owners;

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::rand::SystemRandom;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::owners::{ACCOUNTS, GROUPS, Group, GroupSpec};
use super::{Context, Hook, Kind, Phase, Resource, Rules, admit};
use crate::{
    addresses::{self, Holder, prefix},
    admission::defaults::Defaults,
    admission::object::Object,
    admission::refusal::{FieldError, Refusal},
    admission::review::Operation::{Create, Delete},
    kinds::Definition,
    values::dns_template,
    values::pool::Address,
};

pub const BALANCERS: Resource = Resource {
    group: "epic.acnodal.io",
    version: "v1",
    kind: "LoadBalancer",
    plural: "loadbalancers",
};

pub const KIND: Kind = Kind {
    resource: BALANCERS,
    hooks: &[
        Hook {
            phase: Phase::Mutate,
            name: "vloadbalancer.kb.io",
            operations: &[Create],
        },
        Hook {
            phase: Phase::Validate,
            name: "vloadbalancer.kb.io",
            operations: &[Create, Delete],
        },
    ],
    needs: &[
        (BALANCERS, &["get", "list", "watch"]),
        (GROUPS, &["get"]),
        (ACCOUNTS, &["get"]),
        (prefix::PREFIXES, &["get", "list"]),
    ],
    definitions: &[
        Definition::of::<Spec>(BALANCERS, &["lb", "lbs"]),
        Definition::of::<GroupSpec>(GROUPS, &["lbsg", "lbsgs"]),
        Definition::unread(ACCOUNTS),
        Definition::of::<prefix::Spec>(prefix::PREFIXES, &["sp", "sps"]),
    ],
    admit: admit::<Spec>,
};

pub const FINALIZER: &str = "epic.acnodal.io/controller";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct Spec {
    display_name: String,
    public_address: String,
    tunnel_key: String,
    envoy_template: Option<Map<String, Value>>,
    envoy_replica_count: Option<i64>,
    upstream_clusters: Vec<String>,
    /// Read so that an endpoint is never appended to something that is no list.
    endpoints: Vec<Map<String, Value>>,
}

impl Rules for Spec {
    async fn defaults(new: &Object<Self>, context: &Context<'_>) -> Result<Defaults, Refusal> {
        let group = owners::group_of(&new.metadata, context).await?;
        let mut defaults = inherit(new, &group.spec)?;
        let generated = new.metadata.generated_name();
        let holder = Holder::new(
            context.namespace,
            generated.as_ref().unwrap_or(&new.metadata.name),
        );

        // The API server would refuse this create too, but only after it had tied up an address.
        if context
            .cluster
            .get::<serde::de::IgnoredAny>(&BALANCERS, &holder.namespace, &holder.name)
            .await?
            .is_some()
        {
            return Err(Refusal::already_exists(&BALANCERS, &holder.name));
        }
        if new.spec.public_address.is_empty() {
            let failed = |error| allocation_failed(&holder, error);
            let endpoint = |address| dns_endpoint(&holder.name, &new.spec, &group, address);
            let pool = context
                .addresses
                .pool(context.cluster, owners::pool_name(&group))
                .await
                .map_err(failed)?;
            let mut address = context
                .addresses
                .preview(context.cluster, &pool, &holder)
                .await
                .map_err(failed)?;
            if !context.dry_run {
                // A bad template refuses the create before anything is claimed.
                endpoint(address)?;
                address = context
                    .addresses
                    .allocate(context.cluster, &pool, &holder)
                    .await
                    .map_err(failed)?;
            }
            let endpoint = give_back_if_refused(endpoint(address), &holder, context).await?;
            defaults.set(&["spec", "public-address"], address.to_string());
            defaults.append(&["spec", "endpoints"], endpoint);
            if let Some(name) = generated {
                defaults.set(&["metadata", "name"], name);
            }
        }
        Ok(defaults)
    }

    async fn create(
        Object { metadata, spec }: &Object<Self>,
        context: &Context<'_>,
    ) -> Result<(), Refusal> {
        let holder = Holder::new(context.namespace, &metadata.name);
        let verdict = async {
            owners::group_of(metadata, context).await?;
            if spec.public_address.is_empty() {
                return Err(allocation_failed(&holder, addresses::Error::NoAddress));
            }
            let refuse = |detail: &dyn std::fmt::Display| {
                Refusal::forbidden(FieldError::invalid(
                    "spec.public-address",
                    &spec.public_address,
                    detail,
                ))
            };
            let address = spec
                .public_address
                .parse()
                .map_err(|_| refuse(&"must be an IP address"))?;
            let create = (!context.dry_run).then_some(metadata.uid.as_str());
            context
                .addresses
                .secure(context.cluster, address, &holder, create)
                .await
                .map_err(|error| match error {
                    addresses::Error::Held => refuse(&error),
                    error => allocation_failed(&holder, error),
                })
        };
        give_back_if_refused(verdict.await, &holder, context).await
    }

    async fn delete(
        Object { metadata, spec }: &Object<Self>,
        context: &mut Context<'_>,
    ) -> Result<(), Refusal> {
        let holder = Holder::new(context.namespace, &metadata.name);
        if !spec.upstream_clusters.is_empty() {
            let clusters = spec.upstream_clusters.join(" ");
            return Err(Refusal::forbidden(format_args!(
                "LB {holder} has upstream clusters, can't delete: [{clusters}]"
            )));
        }
        if let (false, Ok(address)) = (context.dry_run, spec.public_address.parse()) {
            context
                .addresses
                .settle(context.cluster, address, &metadata.uid)
                .await;
        }
        Ok(())
    }
}

/// The defaults that need no address.
fn inherit(
    Object { metadata, spec }: &Object<Spec>,
    group: &GroupSpec,
) -> Result<Defaults, Refusal> {
    let mut defaults = Defaults::default();
    if !metadata
        .finalizers
        .iter()
        .any(|finalizer| finalizer == FINALIZER)
    {
        defaults.append(&["metadata", "finalizers"], FINALIZER);
    }
    if let (None, Some(template)) = (&spec.envoy_template, &group.envoy_template) {
        defaults.set(&["spec", "envoy-template"], template.clone());
    }
    if spec.envoy_replica_count.is_none_or(|count| count < 1) {
        defaults.set(
            &["spec", "envoy-replica-count"],
            group.envoy_replica_count.unwrap_or(1),
        );
    }
    if spec.tunnel_key.is_empty() {
        let key = ring::rand::generate::<[u8; 16]>(&SystemRandom::new())
            .map_err(|_| Refusal::forbidden("the system gave no random bytes for a tunnel key"))?;
        defaults.set(&["spec", "tunnel-key"], STANDARD.encode(key.expose()));
    }
    Ok(defaults)
}

/// The group's endpoint template, filled in for one address.
fn dns_endpoint(
    name: &str,
    spec: &Spec,
    group: &Group,
    address: Address,
) -> Result<Map<String, Value>, Refusal> {
    let mut endpoint = group.spec.endpoint_template.clone();
    if let Some(Value::String(template)) = endpoint.remove("dnsName") {
        let fields = [
            ("LBName", name),
            ("LBSGName", &group.metadata.name),
            ("PureLBServiceName", &spec.display_name),
            ("IPAddress", &address.to_string().replace(['.', ':'], "-")),
        ];
        let dns_name = dns_template::expand(&template, &fields).map_err(|error| {
            Refusal::forbidden(format_args!(
                "the DNS template of LBSG {} does not expand: {error}",
                group.metadata.name
            ))
        })?;
        if !dns_name.is_empty() {
            endpoint.insert("dnsName".into(), dns_name.into());
        }
    }
    if address.ip().is_ipv6()
        && endpoint
            .get("recordType")
            .is_some_and(|record| record == "A")
    {
        endpoint.insert("recordType".into(), "AAAA".into());
    }
    let mut targets = endpoint
        .get("targets")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    targets.push(address.to_string().into());
    endpoint.insert("targets".into(), targets.into());
    Ok(endpoint)
}

#[expect(clippy::needless_pass_by_value, reason = "an adapter for map_err")]
fn allocation_failed(holder: &Holder, cause: addresses::Error) -> Refusal {
    Refusal::forbidden(format_args!(
        "{holder} IP address allocation failed: {cause}"
    ))
}

async fn give_back_if_refused<T>(
    verdict: Result<T, Refusal>,
    holder: &Holder,
    context: &Context<'_>,
) -> Result<T, Refusal> {
    if verdict.is_err() && !context.dry_run {
        context.addresses.give_back(context.cluster, holder).await;
    }
    verdict
}
