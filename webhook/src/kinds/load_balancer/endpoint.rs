//! The DNS endpoint that a LoadBalancer gets with an allocated address.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::value::{RawValue, to_raw_value};

use super::owners::Group;
use crate::{
    admission::{json, lazy::Opaque, refusal::Refusal},
    values::{dns_template, pool::Address},
};

/// The group's endpoint template, filled in for one address.
pub struct Endpoint<'a> {
    template: &'a Opaque,
    dns_name: String,
    pub address: Address,
}

impl<'a> Endpoint<'a> {
    pub fn new(
        group: &'a Group,
        name: &str,
        display_name: &str,
        address: Address,
    ) -> Result<Self, Refusal> {
        let template = &group.spec.endpoint_template;
        let source = template
            .get("dnsName")
            .and_then(json::string)
            .unwrap_or_default();
        let group_name = &group.metadata.name;
        let fields = [
            ("LBName", name),
            ("LBSGName", group_name),
            ("PureLBServiceName", display_name),
            ("IPAddress", &address.to_string().replace(['.', ':'], "-")),
        ];
        match dns_template::expand(&source, &fields) {
            Ok(dns_name) => Ok(Self {
                template,
                dns_name,
                address,
            }),
            Err(error) => Err(Refusal::forbidden(format_args!(
                "the DNS template of LBSG {group_name} does not expand: {error}"
            ))),
        }
    }

    fn needs_aaaa(&self, record_type: &RawValue) -> bool {
        self.address.ip().is_ipv6() && json::string(record_type).is_some_and(|name| name == "A")
    }
}

impl Serialize for Endpoint<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut endpoint = serializer.serialize_map(None)?;
        for (key, value) in self.template.fields() {
            match key.as_ref() {
                "dnsName" | "targets" => {}
                "recordType" if self.needs_aaaa(value) => endpoint.serialize_entry(&key, "AAAA")?,
                _ => endpoint.serialize_entry(&key, value)?,
            }
        }
        if !self.dns_name.is_empty() {
            endpoint.serialize_entry("dnsName", &self.dns_name)?;
        }
        endpoint.serialize_entry("targets", &Targets(self))?;
        endpoint.end()
    }
}

/// The template's own targets, and then the address.
struct Targets<'a>(&'a Endpoint<'a>);

impl Serialize for Targets<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let address = to_raw_value(&self.0.address.ip()).map_err(serde::ser::Error::custom)?;
        let written = self
            .0
            .template
            .get("targets")
            .into_iter()
            .flat_map(json::items);
        serializer.collect_seq(written.chain([&*address]))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn keeps_the_templates_other_fields_and_targets() {
        let template =
            json!({"dnsName": "{{.IPAddress}}", "recordType": "A", "targets": ["x"], "more": [1]});
        let group = json!({"spec": {"endpoint-template": template}}).to_string();
        let group = serde_json::from_str(&group).unwrap();
        let endpoint = Endpoint::new(&group, "a", "", "fd00::1".parse().unwrap()).unwrap();
        let written: Value =
            serde_json::from_str(&serde_json::to_string(&endpoint).unwrap()).unwrap();
        let targets = ["x", "fd00::1"];
        assert_eq!(
            written,
            json!({"dnsName": "fd00--1", "recordType": "AAAA", "targets": targets, "more": [1]})
        );
    }
}
