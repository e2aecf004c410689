//! Tells the node ports that the API server picked at random from those that a scenario or a hook chose.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Record;
use crate::{object::Fields, scenario::Verb};

const KEYS: [&str; 2] = ["nodePort", "healthCheckNodePort"];

/// Whether each port was picked, as its first write showed.
#[derive(Clone, Debug, Default)]
pub struct NodePorts(BTreeMap<u64, bool>);

fn is_service(object: &Value) -> bool {
    object.kind() == "Service" && object.group().is_empty()
}

fn ports(service: &Value) -> impl Iterator<Item = u64> {
    let holders = service
        .items("/spec/ports")
        .iter()
        .chain([&service["spec"]]);
    holders
        .flat_map(|holder| KEYS.map(|key| holder[key].as_u64()))
        .flatten()
}

impl NodePorts {
    pub fn learn(&mut self, record: &Record) {
        let Some(stored) = record
            .object
            .as_ref()
            .filter(|stored| record.verb != Verb::Get && is_service(stored))
        else {
            return;
        };
        // Mutating hooks run before ports are picked. What was sent may be a patch, so it is searched as text.
        let patched: Vec<_> = record
            .calls()
            .flat_map(|call| &call.patched)
            .flat_map(ports)
            .collect();
        let sent = record.sent.to_string();
        for port in ports(stored) {
            self.0
                .entry(port)
                .or_insert(!patched.contains(&port) && !sent.contains(&format!(":{port}")));
        }
    }

    pub fn hide(&self, object: &mut Value) {
        let hide = |holder: &mut Value| {
            for key in KEYS {
                if holder[key]
                    .as_u64()
                    .is_some_and(|port| self.0.get(&port) == Some(&true))
                {
                    holder[key] = "{generated}".into();
                }
            }
        };
        if is_service(object) {
            object
                .pointer_mut("/spec/ports")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
                .for_each(hide);
            object.get_mut("spec").into_iter().for_each(hide);
        }
    }
}
