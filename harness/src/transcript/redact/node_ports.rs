//! Tells the node ports that the API server picked at random from those that a scenario or a hook
//! chose.

use std::collections::BTreeMap;

use serde_json::Value;

use super::generated::GENERATED;
use crate::{k8s::object::Fields, project::scenario::Verb, transcript::Record};

/// The keys under which a Service's spec, or one of its ports, has a node port.
const KEYS: [&str; 2] = ["nodePort", "healthCheckNodePort"];

/// Whether each port was picked at random, as its first write showed.
#[derive(Clone, Debug, Default)]
pub struct NodePorts(BTreeMap<u64, bool>);

impl NodePorts {
    pub fn learn(&mut self, record: &Record) {
        let Some(stored) = &record.object else { return };
        if record.verb == Verb::Get || !is_service(stored) {
            return;
        }
        // Mutators run before ports are picked.
        let mutated = record
            .mutations()
            .flat_map(|(_, change)| ports(change.after));
        let mutated: Vec<_> = mutated.collect();
        for port in ports(stored) {
            let was_chosen = mutated.contains(&port) || has_number(&record.sent, port);
            self.0.entry(port).or_insert(!was_chosen);
        }
    }

    pub fn hide(&self, object: &mut Value) {
        if !is_service(object) {
            return;
        }
        let Some(spec) = object.get_mut("spec") else {
            return;
        };
        self.hide_in(spec);
        if let Some(Value::Array(ports)) = spec.get_mut("ports") {
            for port in ports {
                self.hide_in(port);
            }
        }
    }

    fn hide_in(&self, holder: &mut Value) {
        for key in KEYS {
            let port = holder[key].as_u64();
            if port.is_some_and(|port| self.0.get(&port) == Some(&true)) {
                holder[key] = GENERATED.into();
            }
        }
    }
}

fn is_service(object: &Value) -> bool {
    object.kind() == "Service" && object.group().is_empty()
}

fn ports(service: &Value) -> impl Iterator<Item = u64> {
    let holders = service
        .items("/spec/ports")
        .iter()
        .chain([&service["spec"]]);
    holders.flat_map(|holder| KEYS.into_iter().filter_map(|key| holder[key].as_u64()))
}

/// What was sent may be any kind of patch, so the number is sought everywhere in it.
fn has_number(value: &Value, number: u64) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(|field| has_number(field, number)),
        Value::Array(items) => items.iter().any(|item| has_number(item, number)),
        scalar => *scalar == number,
    }
}
