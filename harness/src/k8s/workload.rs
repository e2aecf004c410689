//! What the built-in controllers make of a workload, on the way to its first Pod.

use serde_json::{Value, json};

use super::object::Fields;

/// The kinds whose controllers make Pods.
pub const KINDS: [&str; 7] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "Job",
    "CronJob",
    "ReplicationController",
];
/// Stands for the hash of a Pod template. A real one would change with the namespace's name, if
/// the template has that in it, and so would every snapshot.
const TEMPLATE_HASH: &str = "5d4f8c7b96";
/// Stands for the minute, counted from 1970, that a CronJob's Job is named for.
const SCHEDULED_MINUTE: &str = "29000000";
/// Stands for the node that a DaemonSet's Pod is bound for.
const NODE: &str = "node-1";
/// The taints that every Pod of a DaemonSet tolerates, with their effects.
const DAEMON_TOLERATIONS: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

/// An object that a controller creates, and the user that it does so as.
pub struct Child {
    pub object: Value,
    pub user: String,
}

/// Whether a built-in controller makes Pods for objects of this kind.
pub fn is_workload(group: &str, kind: &str) -> bool {
    matches!(group, "" | "apps" | "batch") && KINDS.contains(&kind)
}

/// The workload that stands between a stored one and its Pods: a Deployment's ReplicaSet, or a
/// CronJob's Job. It is idle, so that a real controller makes no Pods for it.
pub fn intermediate(workload: &Value) -> Option<Value> {
    let (name, spec) = (workload.name(), &workload["spec"]);
    let mut child = match workload.kind() {
        "Deployment" => {
            let hash = json!({"pod-template-hash": TEMPLATE_HASH});
            let (mut selector, mut template) = (spec["selector"].clone(), spec["template"].clone());
            json_patch::merge(&mut selector, &json!({"matchLabels": hash}));
            json_patch::merge(&mut template, &json!({"metadata": {"labels": hash}}));
            json!({
                "apiVersion": "apps/v1",
                "kind": "ReplicaSet",
                "metadata": {
                    "name": format!("{name}-{TEMPLATE_HASH}"),
                    "labels": template["metadata"]["labels"],
                },
                "spec": {"replicas": 0, "selector": selector, "template": template},
            })
        }
        "CronJob" => {
            let mut job = spec["jobTemplate"].clone();
            let own = json!({
                "apiVersion": "batch/v1",
                "kind": "Job",
                "metadata": {"name": format!("{name}-{SCHEDULED_MINUTE}")},
                "spec": {"suspend": true},
            });
            json_patch::merge(&mut job, &own);
            job
        }
        _ => return None,
    };
    adopt(&mut child, workload);
    Some(child)
}

/// The first Pod of a stored workload that owns its Pods itself.
pub fn pod(owner: &Value) -> Child {
    let template = &owner["spec"]["template"];
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"]});
    // Of a template's metadata, controllers copy only these. A null is left out.
    let metadata = json!({
        "generateName": format!("{}-", owner.name()),
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        "finalizers": template["metadata"]["finalizers"],
    });
    json_patch::merge(&mut pod, &json!({"metadata": metadata}));
    adopt(&mut pod, owner);
    let controller = match owner.kind() {
        "StatefulSet" => {
            give_identity(&mut pod, owner);
            "statefulset"
        }
        "DaemonSet" => {
            bind_to_node(&mut pod, owner);
            "daemon-set"
        }
        "Job" => {
            track_for_job(&mut pod, owner);
            "job"
        }
        "ReplicationController" => "replication",
        _ => "replicaset",
    };
    Child {
        object: pod,
        user: format!("system:serviceaccount:kube-system:{controller}-controller"),
    }
}

fn adopt(child: &mut Value, owner: &Value) {
    child["metadata"]["namespace"] = owner.namespace().into();
    child["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner.api_version(),
        "kind": owner.kind(),
        "name": owner.name(),
        "uid": owner["metadata"]["uid"],
        "controller": true,
        "blockOwnerDeletion": true,
    }]);
}

/// A StatefulSet's Pod has a fixed name, and a claim for each of the set's templates.
fn give_identity(pod: &mut Value, set: &Value) {
    let ordinal = set["spec"]["ordinals"]["start"]
        .as_u64()
        .unwrap_or_default();
    let name = format!("{}-{ordinal}", set.name());
    let identity = json!({
        "metadata": {
            "name": name,
            "labels": {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": ordinal.to_string(),
                "controller-revision-hash": format!("{}-{TEMPLATE_HASH}", set.name()),
            },
        },
        "spec": {"hostname": name, "subdomain": set["spec"]["serviceName"]},
    });
    json_patch::merge(pod, &identity);

    let claims = set.items("/spec/volumeClaimTemplates");
    let mut volumes = Vec::new();
    for claim in claims {
        let source = json!({"claimName": format!("{}-{name}", claim.name())});
        volumes.push(json!({"name": claim.name(), "persistentVolumeClaim": source}));
    }
    for volume in pod.items("/spec/volumes") {
        if claims.iter().all(|claim| volume["name"] != claim.name()) {
            volumes.push(volume.clone());
        }
    }
    if !volumes.is_empty() {
        pod["spec"]["volumes"] = volumes.into();
    }
}

/// A DaemonSet's Pod is tied to one node, and stays there when the node is in trouble.
fn bind_to_node(pod: &mut Value, set: &Value) {
    let node = json!({"key": "metadata.name", "operator": "In", "values": [NODE]});
    let required = json!({"nodeSelectorTerms": [{"matchFields": [node]}]});
    let generation = set["metadata"]["generation"].as_u64().unwrap_or(1);
    let binding = json!({
        "metadata": {"labels": {
            "controller-revision-hash": TEMPLATE_HASH,
            "pod-template-generation": generation.to_string(),
        }},
        "spec": {"affinity": {"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": required,
        }}},
    });
    json_patch::merge(pod, &binding);

    let mut taints = DAEMON_TOLERATIONS.to_vec();
    if pod["spec"]["hostNetwork"] == true {
        taints.push(("network-unavailable", "NoSchedule"));
    }
    for (taint, effect) in taints {
        let key = format!("node.kubernetes.io/{taint}");
        let toleration = json!({"key": key, "operator": "Exists", "effect": effect});
        if !pod.items("/spec/tolerations").contains(&toleration) {
            push(&mut pod["spec"]["tolerations"], toleration);
        }
    }
}

/// A Job's Pod has a finalizer, and an indexed Job's knows its index.
fn track_for_job(pod: &mut Value, job: &Value) {
    const INDEX: &str = "batch.kubernetes.io/job-completion-index";
    push(
        &mut pod["metadata"]["finalizers"],
        "batch.kubernetes.io/job-tracking".into(),
    );
    if job["spec"]["completionMode"] != "Indexed" {
        return;
    }
    let indexed = json!({
        "metadata": {
            "generateName": format!("{}-0-", job.name()),
            "labels": {INDEX: "0"},
            "annotations": {INDEX: "0"},
        },
        "spec": {"hostname": format!("{}-0", job.name())},
    });
    json_patch::merge(pod, &indexed);
    let source = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{INDEX}']")}});
    let variable = json!({"name": "JOB_COMPLETION_INDEX", "valueFrom": source});
    for list in ["/spec/initContainers", "/spec/containers"] {
        let containers = pod.pointer_mut(list).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            push(&mut container["env"], variable.clone());
        }
    }
}

/// Appends to a list that may be absent.
fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(kind: &str, more_spec: &Value) -> Value {
        let template = json!({
            "metadata": {"name": "ignored", "labels": {"app": "web"}},
            "spec": {"containers": [{"name": "c"}], "volumes": [{"name": "data"}, {"name": "tmp"}]},
        });
        let mut spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
        json_patch::merge(&mut spec, more_spec);
        let metadata = json!({"name": "web", "namespace": "n", "uid": "1"});
        json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec})
    }

    #[test]
    fn a_deployments_pod_belongs_to_a_replica_set() {
        let set = intermediate(&stored("Deployment", &json!({}))).unwrap();
        assert_eq!(
            set["spec"]["selector"]["matchLabels"],
            set["metadata"]["labels"]
        );
        let Child { object, user } = pod(&set);
        assert_eq!(
            user,
            "system:serviceaccount:kube-system:replicaset-controller"
        );
        assert_eq!(object.name(), "");
        assert_eq!(object.text("/metadata/generateName"), "web-5d4f8c7b96-");
        assert_eq!(
            object.text("/metadata/ownerReferences/0/kind"),
            "ReplicaSet"
        );
        assert_eq!(
            object.text("/metadata/labels/pod-template-hash"),
            TEMPLATE_HASH
        );
    }

    #[test]
    fn a_stateful_sets_claim_takes_the_place_of_its_namesake() {
        let claims = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
        let pod = pod(&stored("StatefulSet", &claims)).object;
        assert_eq!(pod.name(), "web-0");
        let claimed = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-web-0"}});
        assert_eq!(pod["spec"]["volumes"], json!([claimed, {"name": "tmp"}]));
    }

    #[test]
    fn an_indexed_jobs_pod_knows_its_index() {
        let pod = pod(&stored("Job", &json!({"completionMode": "Indexed"}))).object;
        assert_eq!(pod.text("/metadata/generateName"), "web-0-");
        assert_eq!(
            pod.text("/spec/containers/0/env/0/name"),
            "JOB_COMPLETION_INDEX"
        );
    }
}
