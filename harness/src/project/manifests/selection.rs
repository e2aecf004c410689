//! Which manifests are installed.

use serde_json::Value;

use crate::{k8s::object::Fields, project::config::Config};

/// What would run the webhook in a real cluster, or point the API server at an address where
/// nothing listens. Each is a group and a kind.
const NOT_INSTALLED: [(&str, &str); 12] = [
    ("", "Pod"),
    ("", "ReplicationController"),
    ("", "Service"),
    ("", "Endpoints"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("apps", "ReplicaSet"),
    ("batch", "Job"),
    ("batch", "CronJob"),
    ("apiregistration.k8s.io", "APIService"),
];

pub fn is_installed(object: &Value, config: &Config) -> bool {
    if config.exclude.iter().any(|entry| names(entry, object)) {
        return false;
    }
    if config.include.iter().any(|entry| names(entry, object)) {
        return true;
    }
    let is_workload = NOT_INSTALLED.contains(&(object.group(), object.kind()));
    // Helm makes these only in `helm test`.
    let helm_hook = object.text("/metadata/annotations/helm.sh~1hook");
    !is_workload && !helm_hook.starts_with("test")
}

/// Whether an entry of `include` or `exclude`, which is `Kind` or `Kind/name`, names the object.
pub fn names(entry: &str, object: &Value) -> bool {
    entry.eq_ignore_ascii_case(object.kind()) || entry.eq_ignore_ascii_case(&object.title())
}
