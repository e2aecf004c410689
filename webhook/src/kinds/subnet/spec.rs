//! The view of a Subnet, and the rules that need no lookup.

use std::{collections::HashSet, sync::LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    admission::{
        lazy::{IntOrString, ShortList},
        object::or_empty,
        refusal::{FieldError, MOST_ERRORS},
    },
    values::{pool::strict_cidr, quantity::Quantity},
};

static SMALLEST_CAPACITY: LazyLock<Quantity> = LazyLock::new(|| Quantity::literal("1"));
/// This is 2^128, all of IPv6.
static LARGEST_CAPACITY: LazyLock<Quantity> =
    LazyLock::new(|| Quantity::literal("340282366920938463463374607431768211456"));
/// The original's messages still use this older name for `prefixBits`.
const PREFIX_BITS: &str = "spec.hostIdentifierBits";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    cidr: Option<String>,
    prefix_bits: Option<i64>,
    capacity: Option<IntOrString>,
    parent_subnet: LocalReference,
    network: LocalReference,
    regions: Option<ShortList<Region>>,
    pub consumer: Option<Consumer>,
}

/// The name of an object in the same namespace.
#[derive(Default, Deserialize, JsonSchema)]
pub struct LocalReference {
    pub name: Option<String>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Region {
    availability_zones: ShortList<String>,
    name: String,
}

/// The object for which the Subnet was made, which may be of any kind.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumer {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl LocalReference {
    fn name(&self) -> &str {
        or_empty(self.name.as_ref())
    }
}

impl Consumer {
    /// The group and the version. Only a second slash makes Go's parser fail.
    pub fn group_version(&self) -> Option<(&str, &str)> {
        let written = self.api_version.as_str();
        let (group, version) = written.split_once('/').unwrap_or(("", written));
        (!version.contains('/')).then_some((group, version))
    }
}

impl Spec {
    /// What is wrong with a new Subnet, in the original's order.
    pub fn errors(&self) -> Vec<FieldError> {
        let mut errors = self.size_errors();
        errors.extend(self.consumer_error());
        errors.extend(self.cidr_error());
        errors.extend(self.capacity_error());
        errors.extend(self.region_errors().take(MOST_ERRORS));
        errors
    }

    /// A Subnet is sized in exactly one way.
    fn size_errors(&self) -> Vec<FieldError> {
        const DETAIL: &str = "value should be set for the one of the following fields: \
                              spec.cidr, spec.capacity, spec.hostIdentifierBits";
        match (&self.cidr, &self.capacity, self.prefix_bits) {
            (Some(_), None, None) | (None, Some(_), None) | (None, None, Some(_)) => Vec::new(),
            (cidr, capacity, prefix_bits) => vec![
                FieldError::invalid("spec.cidr", cidr, DETAIL),
                FieldError::invalid("spec.capacity", capacity, DETAIL),
                FieldError::invalid(PREFIX_BITS, prefix_bits, DETAIL),
            ],
        }
    }

    fn consumer_error(&self) -> Option<FieldError> {
        let consumer = self.consumer.as_ref()?;
        if consumer.group_version().is_some() {
            return None;
        }
        let detail = format!("unexpected GroupVersion string: {}", consumer.api_version);
        Some(FieldError::invalid(
            "spec.consumer.apiVersion",
            &consumer.api_version,
            detail,
        ))
    }

    fn cidr_error(&self) -> Option<FieldError> {
        const NEEDED: &str = "cidr should be set explicitly \
                              if a top level subnet (without parent subnet) is created";
        let detail = match &self.cidr {
            Some(cidr) => strict_cidr(cidr).err()?.to_string(),
            None if self.parent_subnet.name().is_empty() => NEEDED.to_owned(),
            None => return None,
        };
        Some(FieldError::invalid("spec.cidr", &self.cidr, detail))
    }

    fn capacity_error(&self) -> Option<FieldError> {
        let detail = match Quantity::from_json(self.capacity.as_ref()?.raw()) {
            Ok(capacity) if capacity >= *SMALLEST_CAPACITY && capacity <= *LARGEST_CAPACITY => {
                return None;
            }
            Ok(_) => "if set, capacity value should be between 1 and 2^128".to_owned(),
            Err(error) => error.to_string(),
        };
        Some(FieldError::invalid("spec.capacity", &self.capacity, detail))
    }

    /// Regions are unique, and so are the zones of each.
    fn region_errors(&self) -> impl Iterator<Item = FieldError> {
        let repeated_region = has_repeats(self.regions().map(|region| region.name)).then(|| {
            FieldError::invalid(
                "spec.regions",
                &self.regions,
                "region values should be unique",
            )
        });
        let repeated_zones = self.regions().enumerate().filter_map(|(index, region)| {
            let zones = &region.availability_zones;
            has_repeats(zones.items()).then(|| {
                let path = format!("spec.regions[{index}].availabilityZones");
                FieldError::invalid(&path, zones, "availability zone values should be unique")
            })
        });
        repeated_region.into_iter().chain(repeated_zones)
    }

    /// What this update changes and may not.
    pub fn forbidden_changes(&self, old: &Self) -> Vec<FieldError> {
        let mut errors = Vec::new();
        if !self.has_same_cidr(old) {
            errors.push(FieldError::invalid(
                "spec.cidr",
                &self.cidr,
                "CIDR change is disallowed",
            ));
        }
        if self.prefix_bits != old.prefix_bits {
            let detail = "Host identifier bits change is disallowed";
            errors.push(FieldError::invalid(PREFIX_BITS, self.prefix_bits, detail));
        }
        if !self.has_same_capacity(old) {
            let detail = "Capacity change is disallowed";
            errors.push(FieldError::invalid("spec.capacity", &self.capacity, detail));
        }
        if self.parent_subnet.name() != old.parent_subnet.name() {
            let (name, detail) = (
                &self.parent_subnet.name,
                "Parent Subnet change is disallowed",
            );
            errors.push(FieldError::invalid("spec.parentSubnet.name", name, detail));
        }
        if self.network.name() != old.network.name() {
            let detail = "Network change is disallowed";
            errors.push(FieldError::invalid(
                "spec.network.name",
                &self.network.name,
                detail,
            ));
        }
        if !self.regions().eq(old.regions()) {
            let detail = "Regions change is disallowed";
            errors.push(FieldError::invalid("spec.regions", &self.regions, detail));
        }
        errors
    }

    /// CIDRs are equal when their families, lengths and masked addresses are.
    fn has_same_cidr(&self, old: &Self) -> bool {
        match [self, old].map(|spec| spec.cidr.as_deref().map(strict_cidr)) {
            [Some(Ok(new)), Some(Ok(old))] => new.trunc() == old.trunc(),
            _ => self.cidr == old.cidr,
        }
    }

    /// Capacities compare by value, or by text where one does not parse.
    fn has_same_capacity(&self, old: &Self) -> bool {
        let (Some(new), Some(old)) = (&self.capacity, &old.capacity) else {
            return self.capacity.is_none() && old.capacity.is_none();
        };
        match (
            Quantity::from_json(new.raw()),
            Quantity::from_json(old.raw()),
        ) {
            (Ok(new), Ok(old)) => new == old,
            _ => new.raw().get() == old.raw().get(),
        }
    }

    fn regions(&self) -> impl Iterator<Item = Region> {
        self.regions.iter().flat_map(ShortList::items)
    }
}

fn has_repeats(mut names: impl Iterator<Item = String>) -> bool {
    let mut seen = HashSet::new();
    !names.all(|name| seen.insert(name))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(written: &Value) -> Spec {
        serde_json::from_str(&written.to_string()).unwrap()
    }

    #[test]
    fn another_spelling_is_no_change() {
        let old = spec(&json!({"cidr": "10.0.0.1/8", "capacity": 1000, "regions": []}));
        let respelled = spec(&json!({"cidr": "10.0.0.0/8", "capacity": "1k"}));
        assert!(respelled.forbidden_changes(&old).is_empty());
        let unreadable = spec(&json!({"cidr": "x", "capacity": "x"}));
        assert_eq!(unreadable.forbidden_changes(&old).len(), 2);
        assert!(unreadable.forbidden_changes(&unreadable).is_empty());
    }

    #[test]
    fn the_errors_of_many_regions_are_bounded() {
        let regions = vec![json!({"name": "a", "availabilityZones": ["b", "b"]}); 500];
        let errors = spec(&json!({"cidr": "10.0.0.0/8", "regions": regions})).errors();
        assert_eq!(errors.len(), MOST_ERRORS);
    }
}
