//! A start from a seed shows what an ordinary start does.

use std::{collections::BTreeMap, fs, os::unix::fs::symlink, path::Path};

use serde_json::{Value, json};

use crate::project::{Output, Project, path_with_kubectl};

/// As a webhook's command, this lists all that the webhook would find, and ends the run.
const LIST_ALL: &str = "kubectl get $(kubectl api-resources --verbs=list -o name | paste -sd, -) \
                        -A -o json >found.json; exit 7";
const AUTHORITY: &str = "ConfigMap/kube-system/extension-apiserver-authentication";

/// Makes the folder `cache`, which has the usual binaries and no seeds.
pub fn make_own_cache(project: &Project) {
    let path = path_with_kubectl();
    let version_folder = Path::new(path.split(':').next().unwrap());
    fs::create_dir(project.path("cache")).unwrap();
    symlink(version_folder.parent().unwrap(), project.path("cache/bin")).unwrap();
}

fn run(project: &Project, arguments: &[&str]) -> Output {
    project.run_with("ADMITKIT_CACHE", project.path("cache"), arguments)
}

/// Every object that a webhook finds as it starts, by `Kind/namespace/name`.
fn found_at_start(project: &Project) -> BTreeMap<String, Value> {
    run(project, &["exec", "true"])
        .exits(3)
        .says("exit status: 7");
    let list: Value = serde_json::from_str(&project.read("found.json")).unwrap();
    let mut found = BTreeMap::new();
    for mut object in list["items"].as_array().unwrap().iter().cloned() {
        let [kind, namespace, name] =
            ["/kind", "/metadata/namespace", "/metadata/name"].map(|pointer| {
                object
                    .pointer(pointer)
                    .and_then(Value::as_str)
                    .unwrap_or("")
            });
        // A Lease belongs to one server process, and an Event tells of a race inside one. The
        // harness writes its markers while the webhook starts.
        if kind == "Lease"
            || kind == "Event"
            || name.starts_with("admitkit")
            || is_probes_address(&object)
        {
            continue;
        }
        let title = format!("{kind}/{namespace}/{name}");
        object["metadata"]["resourceVersion"].take();
        found.insert(title, object);
    }
    found
}

fn is_probes_address(object: &Value) -> bool {
    object["spec"]["parentRef"]["name"] == "admitkit-probe"
}

/// `KUBERNETES_VERSION=1.29 cargo test seeds` checks another version.
#[test]
fn give_the_same_built_in_objects() {
    let version = std::env::var("KUBERNETES_VERSION").unwrap_or("1.34".into());
    let environment = json!({"PATH": path_with_kubectl(), "KUBECACHEDIR": "kubectl"});
    let webhook = json!({"command": ["sh", "-c", LIST_ALL, "{port}"], "env": environment});
    let config = json!({"kubernetes": version, "webhooks": [webhook]});
    let project = Project::empty();
    project.write("admitkit.yaml", &config.to_string());
    make_own_cache(&project);

    let mut ordinary = found_at_start(&project);
    let mut seeded = found_at_start(&project);
    assert!(ordinary.contains_key("ClusterRole//view"));
    assert!(ordinary.contains_key("PriorityClass//system-node-critical"));
    assert_eq!(
        ordinary.keys().collect::<Vec<_>>(),
        seeded.keys().collect::<Vec<_>>()
    );
    assert_ne!(
        ordinary.remove(AUTHORITY).unwrap()["data"]["client-ca-file"],
        seeded.remove(AUTHORITY).unwrap()["data"]["client-ca-file"],
        "each run has its own authority"
    );
    // Equal uids also show that the second start did come from the seed.
    for (title, object) in &ordinary {
        assert_eq!(object, &seeded[title], "{title}");
    }
}

fn crd(name: &str, description: &str) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "description": description}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{name}s.example.com")},
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"plural": format!("{name}s"), "kind": name.to_uppercase()},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    crd.to_string()
}

/// The uid of each CRD, in the order of their names. Their APIServices are listed in `groups`.
fn uids(project: &Project) -> Vec<String> {
    let script = "kubectl get crd -o 'jsonpath={.items[*].metadata.uid}' >uids; \
                  kubectl get apiservices -o name | grep example.com >groups; true";
    run(project, &["exec", "sh", "-c", script]).exits(0);
    let uids = project.read("uids");
    uids.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn hold_each_crd_by_itself_however_large() {
    let project = Project::bare();
    make_own_cache(&project);
    project.configure("manifests: crds");
    // Together these are more than etcd's gateway passes on in one answer.
    for name in ["ka", "kb", "kc", "kd", "ke"] {
        let file = format!("crds/{name}.json");
        project.write(&file, &crd(name, &"x".repeat(900_000)));
    }
    let first = uids(&project);
    project.write("crds/ke.json", &crd("ke", "edited"));
    let edited = uids(&project);
    assert_eq!(first[..4], edited[..4], "the others came from seeds");
    assert_ne!(first[4], edited[4], "the edited one was made anew");
    assert_ne!(project.read("groups"), "");

    // The first run has also saved the seed that all projects share.
    project.write("admitkit.yaml", "");
    assert_eq!(uids(&project), [""; 0]);
    assert_eq!(project.read("groups"), "");
}

#[test]
fn a_crd_of_the_manifests_has_the_status_that_the_server_would_give_it() {
    let approved = crd("ka", "")
        .replace("example.com", "example.k8s.io")
        .replace(
            r#""metadata":{"#,
            r#""metadata":{"annotations":{"api-approved.kubernetes.io":"https://example.com/1"},"#,
        );
    let project = Project::bare();
    make_own_cache(&project);
    project
        .configure("manifests: crd.json")
        .write("crd.json", &approved);
    let script = "set -e
        kubectl get -f crd.json -o json >ours.json
        kubectl delete -f crd.json
        kubectl create -f crd.json
        kubectl wait -f crd.json --for condition=Established
        kubectl wait -f crd.json --for condition=KubernetesAPIApprovalPolicyConformant
        kubectl get -f crd.json -o json >theirs.json";
    run(&project, &["exec", "sh", "-c", script]).exits(0);

    let [ours, theirs] = ["ours.json", "theirs.json"].map(|file| {
        let mut crd: Value = serde_json::from_str(&project.read(file)).unwrap();
        for key in ["uid", "resourceVersion", "creationTimestamp"] {
            assert!(crd["metadata"][key].take().is_string(), "{file}: {key}");
        }
        let conditions = crd["status"]["conditions"].as_array_mut().unwrap();
        conditions.sort_by_key(|condition| condition["type"].to_string());
        for condition in conditions {
            condition["lastTransitionTime"].take();
        }
        crd
    });
    assert_eq!(ours, theirs);
}

/// These are the kinds whose creation needs more of the server than its storage: an allocator, or
/// an admission plugin's cache.
#[test]
fn take_any_built_in_kind_as_the_first_request() {
    let project = Project::bare();
    project.scenario(
        "first",
        "
snapshot: false
cases:
  service: {kind: Service, spec: {ports: [{port: 80}]}}
  node port: {kind: Service, spec: {type: NodePort, ports: [{port: 80}]}}
  balancer: {kind: Service, spec: {type: LoadBalancer, ports: [{port: 80}]}}
  pod:
    kind: Pod
    spec: {priorityClassName: system-node-critical, containers: [{name: a, image: a}]}
  claim:
    kind: PersistentVolumeClaim
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  quota: {kind: ResourceQuota, spec: {}}
steps:
  - create: {apiVersion: v1, kind: '{case:kind}', metadata: {name: a}, spec: '{case:spec}'}
    expect: allowed",
    );
    for _ in ["perhaps ordinary", "seeded"] {
        project.run(&["test"]).exits(0).says("6 passed");
    }
}

#[test]
fn start_under_a_policy_that_refuses_the_servers_own_writes() {
    let project = Project::bare();
    let policy = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: quota}
spec:
  paramKind: {apiVersion: v1, kind: LimitRange}
  matchConstraints:
    resourceRules:
      - {apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
  validations: [{expression: 'true'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: quota}
spec:
  policyName: quota
  validationActions: [Deny]
  paramRef: {name: absent, parameterNotFoundAction: Deny}";
    project
        .write("policy.yaml", policy)
        .configure("manifests: policy.yaml");
    for _ in ["ordinary", "seeded"] {
        project.run(&["exec", "true"]).exits(0);
    }
}
