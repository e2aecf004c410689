//! Subnet: it is sized in exactly one way, never moves, and goes only when nothing uses it.

mod users;

use std::{collections::HashSet, sync::LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::users::Users;
use super::{Context, Hook, Kind, Phase, Resource, Rules, admit};
use crate::{
    admission::object::{Object, text},
    admission::refusal::{FieldError, Refusal},
    admission::review::Operation::{Create, Delete, Update},
    cluster::Presence,
    kinds::Definition,
    values::pool,
    values::quantity::Quantity,
};

const SUBNETS: Resource = Resource {
    group: "ipam.metal.ironcore.dev",
    version: "v1alpha1",
    kind: "Subnet",
    plural: "subnets",
};
const IPS: Resource = Resource {
    kind: "IP",
    plural: "ips",
    ..SUBNETS
};
const NETWORKS: Resource = Resource {
    kind: "Network",
    plural: "networks",
    ..SUBNETS
};

pub const KIND: Kind = Kind {
    resource: SUBNETS,
    hooks: &[Hook {
        phase: Phase::Validate,
        name: "vsubnet.kb.io",
        operations: &[Create, Update, Delete],
    }],
    needs: &[(SUBNETS, &["list"]), (IPS, &["list"])],
    definitions: &[
        Definition::of::<Spec>(SUBNETS, &[]),
        Definition::of::<users::IpSpec>(IPS, &[]),
        Definition::unread(NETWORKS),
    ],
    admit: admit::<Spec>,
};

static CAPACITIES: LazyLock<std::ops::RangeInclusive<Quantity>> = LazyLock::new(|| {
    let bound = |text: &str| text.parse().expect("a literal quantity");
    bound("1")..=bound("340282366920938463463374607431768211456")
});

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    cidr: Option<String>,
    prefix_bits: Option<i64>,
    capacity: Option<Value>,
    parent_subnet: Reference,
    network: Reference,
    regions: Option<Vec<Region>>,
    consumer: Option<Consumer>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Reference {
    name: Option<String>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Region {
    name: String,
    availability_zones: Vec<String>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Consumer {
    #[serde(skip_serializing_if = "String::is_empty")]
    api_version: String,
    kind: String,
    name: String,
}

impl Rules for Spec {
    async fn create(
        Object { metadata, spec }: &Object<Self>,
        _: &Context<'_>,
    ) -> Result<(), Refusal> {
        let mut errors = Vec::new();
        let sizes = [
            spec.cidr.is_some(),
            spec.capacity.is_some(),
            spec.prefix_bits.is_some(),
        ];
        if sizes.into_iter().filter(|&is_set| is_set).count() != 1 {
            let detail = "value should be set for the one of the following fields: \
                          spec.cidr, spec.capacity, spec.hostIdentifierBits";
            errors.push(FieldError::invalid("spec.cidr", &spec.cidr, detail));
            errors.push(FieldError::invalid("spec.capacity", &spec.capacity, detail));
            errors.push(FieldError::invalid(
                "spec.hostIdentifierBits",
                spec.prefix_bits,
                detail,
            ));
        }
        if let Some(Consumer { api_version, .. }) = spec
            .consumer
            .as_ref()
            .filter(|c| c.group_version().is_none())
        {
            let detail = format!("unexpected GroupVersion string: {api_version}");
            errors.push(FieldError::invalid(
                "spec.consumer.apiVersion",
                api_version,
                detail,
            ));
        }
        match spec.cidr.as_deref().map(pool::cidr) {
            Some(Err(error)) => errors.push(FieldError::invalid("spec.cidr", &spec.cidr, error)),
            None if spec.parent_subnet.name().is_empty() => errors.push(FieldError::invalid(
                "spec.cidr",
                &spec.cidr,
                "cidr should be set explicitly if a top level subnet (without parent subnet) is created",
            )),
            _ => {}
        }
        match spec.capacity.as_ref().map(Quantity::from_json) {
            Some(Err(error)) => {
                errors.push(FieldError::invalid("spec.capacity", &spec.capacity, error))
            }
            Some(Ok(capacity)) if !CAPACITIES.contains(&capacity) => {
                errors.push(FieldError::invalid(
                    "spec.capacity",
                    &spec.capacity,
                    "if set, capacity value should be between 1 and 2^128",
                ))
            }
            _ => {}
        }
        if repeats(spec.regions().iter().map(|region| &region.name)) {
            errors.push(FieldError::invalid(
                "spec.regions",
                &spec.regions,
                "region values should be unique",
            ));
        }
        for (
            index,
            Region {
                availability_zones: zones,
                ..
            },
        ) in spec.regions().iter().enumerate()
        {
            if repeats(zones.iter()) {
                let path = format!("spec.regions[{index}].availabilityZones");
                errors.push(FieldError::invalid(
                    path,
                    zones,
                    "availability zone values should be unique",
                ));
            }
        }
        Refusal::unless_valid(&SUBNETS, &metadata.name, errors)
    }

    fn update(
        Object {
            metadata,
            spec: new,
        }: &Object<Self>,
        Object { spec: old, .. }: &Object<Self>,
    ) -> Result<(), Refusal> {
        let mut errors = Vec::new();
        if differs(new.cidr.as_deref(), old.cidr.as_deref(), |cidr| {
            pool::cidr(cidr).ok().map(|cidr| cidr.trunc())
        }) {
            errors.push(FieldError::invalid(
                "spec.cidr",
                &new.cidr,
                "CIDR change is disallowed",
            ));
        }
        if new.prefix_bits != old.prefix_bits {
            let detail = "Host identifier bits change is disallowed";
            errors.push(FieldError::invalid(
                "spec.hostIdentifierBits",
                new.prefix_bits,
                detail,
            ));
        }
        if differs(new.capacity.as_ref(), old.capacity.as_ref(), |capacity| {
            Quantity::from_json(capacity).ok()
        }) {
            errors.push(FieldError::invalid(
                "spec.capacity",
                &new.capacity,
                "Capacity change is disallowed",
            ));
        }
        if new.parent_subnet.name() != old.parent_subnet.name() {
            let detail = "Parent Subnet change is disallowed";
            errors.push(FieldError::invalid(
                "spec.parentSubnet.name",
                &new.parent_subnet.name,
                detail,
            ));
        }
        if new.network.name() != old.network.name() {
            errors.push(FieldError::invalid(
                "spec.network.name",
                &new.network.name,
                "Network change is disallowed",
            ));
        }
        if new.regions() != old.regions() {
            errors.push(FieldError::invalid(
                "spec.regions",
                &new.regions,
                "Regions change is disallowed",
            ));
        }
        Refusal::unless_valid(&SUBNETS, &metadata.name, errors)
    }

    async fn delete(old: &Object<Self>, context: &mut Context<'_>) -> Result<(), Refusal> {
        let name = &old.metadata.name;
        if let Some(consumer) = old
            .spec
            .consumer
            .as_ref()
            .filter(|consumer| consumer.group_version().is_none())
        {
            context.warnings.push(format!(
                "unable to parse APIVersion of consumer resource, therefore allowing to delete Subnet. \
                 name: {name}, api version: {}",
                consumer.api_version
            ));
        }
        let users = Users::of(old, context)
            .await
            .inspect_err(|refusal| context.warnings.push(refusal.message.clone()))?;
        Refusal::unless_valid(&SUBNETS, name, still_in_use(&old.spec, &users))
    }
}

fn still_in_use(spec: &Spec, users: &Users) -> Vec<FieldError> {
    let mut errors = Vec::new();
    if let Some(consumer) = &spec.consumer {
        let detail = match &users.consumer {
            Ok(Presence::Absent | Presence::Terminating) => None,
            Ok(Presence::Present) => Some("Consumer is not deleted".to_owned()),
            Ok(Presence::KindNotServed) => Some(format!(
                "kind {:?} is not served in version {:?}",
                consumer.kind, consumer.api_version
            )),
            Err(error) => Some(format!("unable to get the consumer: {error}")),
        };
        errors.extend(detail.map(|detail| FieldError::invalid("spec.consumer", consumer, detail)));
    }
    if users.finished_subnets {
        errors.push(FieldError::internal(
            "metadata.name",
            "Subnet is still in use by another subnets",
        ));
    }
    if users.finished_ips {
        errors.push(FieldError::internal(
            "metadata.name",
            "Subnet is still in use by IPs",
        ));
    }
    errors
}

fn repeats<'a>(mut values: impl Iterator<Item = &'a String>) -> bool {
    let mut seen = HashSet::new();
    !values.all(|value| seen.insert(value))
}

/// Whether a field changed in value, and not only in spelling.
fn differs<T: PartialEq + Copy, V: PartialEq>(
    new: Option<T>,
    old: Option<T>,
    value: impl Fn(T) -> Option<V>,
) -> bool {
    new != old
        && new
            .and_then(&value)
            .is_none_or(|new| Some(new) != old.and_then(&value))
}

impl Spec {
    fn regions(&self) -> &[Region] {
        self.regions.as_deref().unwrap_or_default()
    }
}

impl Reference {
    fn name(&self) -> &str {
        text(self.name.as_ref())
    }
}

impl Consumer {
    fn group_version(&self) -> Option<(&str, &str)> {
        let (group, version) = self
            .api_version
            .split_once('/')
            .unwrap_or(("", &self.api_version));
        (!version.contains('/')).then_some((group, version))
    }
}
