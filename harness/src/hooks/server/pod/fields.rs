//! The downward API: what a Pod may learn about itself.

use k8s_openapi::api::core::v1::{Container, ResourceFieldSelector};
use serde_json::Value;

use crate::k8s::quantity;

/// The value of a `fieldRef`. The Pod is never scheduled, so its node is this machine.
pub fn field(pod: &Value, path: &str) -> String {
    if let Some((map, key)) = path.strip_suffix("']").and_then(|p| p.split_once("['")) {
        return text(&at(pod, map)[key]);
    }
    match path {
        "spec.nodeName" => "localhost".into(),
        "status.hostIP" | "status.hostIPs" | "status.podIP" | "status.podIPs" => "127.0.0.1".into(),
        _ => text(at(pod, path)),
    }
}

fn at<'a>(pod: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(pod, |value, key| &value[key])
}

/// A map is written as the kubelet writes labels into a file.
fn text(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let lines = fields.iter().map(|(key, value)| format!("{key}={value}"));
            lines.collect::<Vec<_>>().join("\n")
        }
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

/// The value of a `resourceFieldRef`. A limit that is not set would be the node's, and has none.
pub fn resource(container: &Container, selector: &ResourceFieldSelector) -> Option<String> {
    let resources = container.resources.clone().unwrap_or_default();
    let (section, name) = selector.resource.split_once('.')?;
    let limit = resources
        .limits
        .as_ref()
        .and_then(|limits| limits.get(name));
    let request = resources.requests.as_ref().and_then(|all| all.get(name));
    let amount = match section {
        "limits" => quantity::amount(&limit?.0)?,
        _ => request
            .or(limit)
            .map_or(Some(0.0), |amount| quantity::amount(&amount.0))?,
    };
    let divisor = selector
        .divisor
        .as_ref()
        .and_then(|unit| quantity::amount(&unit.0));
    let divisor = divisor.filter(|divisor| *divisor > 0.0).unwrap_or(1.0);
    // Whole thousandths divide exactly, where fractions would not.
    let ratio = (amount * 1e3).round() / (divisor * 1e3).round();
    Some(ratio.ceil().to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn fields_are_read_by_path_and_by_key() {
        let pod = json!({"metadata": {"name": "a", "labels": {"x.y/z": "1", "b": "2"}}});
        assert_eq!(field(&pod, "metadata.name"), "a");
        assert_eq!(field(&pod, "metadata.labels['x.y/z']"), "1");
        assert_eq!(field(&pod, "metadata.labels"), "b=\"2\"\nx.y/z=\"1\"");
        assert_eq!(field(&pod, "metadata.annotations['none']"), "");
    }

    #[test]
    fn resources_are_rounded_up_to_their_divisor() {
        let limits = json!({"cpu": "700m", "memory": "1Gi"});
        let container = from_value(json!({"resources": {"limits": limits}})).unwrap();
        for (name, divisor, expected) in [
            ("limits.cpu", "0", Some("1")),
            ("requests.cpu", "1m", Some("700")),
            ("limits.memory", "1Mi", Some("1024")),
            ("limits.ephemeral-storage", "1", None),
        ] {
            let selector = from_value(json!({"resource": name, "divisor": divisor})).unwrap();
            assert_eq!(
                resource(&container, &selector).as_deref(),
                expected,
                "{name}"
            );
        }
    }
}
