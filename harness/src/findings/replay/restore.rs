//! Takes out of a dumped object what only the cluster that held it could accept.

use serde_json::{Value, json};

use crate::k8s::object::{Fields, strip_server_metadata};

/// The labels by which a Job finds its Pods. They hold its uid, which is new here.
const JOB_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

/// The object as somebody could create it.
pub(super) fn creatable(mut object: Value) -> Value {
    strip_server_metadata(&mut object);
    let deletion = json!({"deletionTimestamp": null, "deletionGracePeriodSeconds": null});
    json_patch::merge(&mut object["metadata"], &deletion);
    match (object.group(), object.kind()) {
        // They are added only through a subresource.
        ("", "Pod") => remove(&mut object, "/spec", &["ephemeralContainers"]),
        // The addresses are of the other cluster's range.
        ("", "Service") if object.text("/spec/clusterIP") != "None" => {
            remove(&mut object, "/spec", &["clusterIP", "clusterIPs"]);
        }
        ("batch", "Job") if object["spec"]["manualSelector"] != true => {
            remove(&mut object, "/spec", &["selector"]);
            remove(&mut object, "/metadata/labels", &JOB_LABELS);
            remove(&mut object, "/spec/template/metadata/labels", &JOB_LABELS);
        }
        _ => {}
    }
    object
}

fn remove(object: &mut Value, parent: &str, keys: &[&str]) {
    if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// What a Pod names and the API server's admission insists on, as far as the Pod tells of it.
pub(super) fn needs_of_pod(pod: &Value, namespace: &str) -> Vec<Value> {
    let spec = &pod["spec"];
    let account = [&spec["serviceAccountName"], &spec["serviceAccount"]]
        .into_iter()
        .find_map(Value::as_str);
    let mut needs = vec![json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": account.unwrap_or("default"), "namespace": namespace},
    })];
    if let Some(name) = spec["priorityClassName"].as_str() {
        needs.push(json!({
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": name},
            "value": spec["priority"],
            "preemptionPolicy": spec["preemptionPolicy"],
        }));
    }
    if let Some(name) = spec["runtimeClassName"].as_str() {
        let overhead = spec.get("overhead").map(|fixed| json!({"podFixed": fixed}));
        needs.push(json!({
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": name},
            "handler": "unknown",
            "overhead": overhead,
        }));
    }
    needs
}
