//! The workload that an entry's `from` names, and what its Pod would give the server.

pub(crate) mod command;
mod services;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec, PodTemplateSpec, Volume},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::{Value, json};

use self::services::{hook_port, port_number, selecting};
use super::{
    manifests::Manifests,
    source::{Document, Place, Problem},
};
use crate::k8s::{object::Fields, registration::hooks_of, view};

const KINDS: [&str; 5] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "Pod",
];
/// kubectl, too, picks a container by this annotation.
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// No scheduler has this name, so a Pod that asks for it never runs.
const NO_SCHEDULER: &str = "admitkit-none";

#[derive(Clone, Debug)]
pub struct Workload {
    pub place: Place,
    /// The manifest, as it was written.
    object: Value,
    pub namespace: String,
    pub pod: PodSpec,
    /// The container that the server stands for.
    pub container: Container,
    pub volumes: Vec<Volume>,
    /// `namespace/name` of each Service that selects its Pods.
    pub services: Vec<String>,
    /// The port at which its Pod would get the hooks' calls, if the manifests tell.
    pub port: Option<u16>,
}

fn namespace_of(object: &Value) -> &str {
    match object.namespace() {
        "" => "default",
        stated => stated,
    }
}

/// Where an object describes its Pods, as a JSON Pointer.
fn template_pointer(object: &Value) -> &'static str {
    if object.kind() == "Pod" {
        ""
    } else {
        "/spec/template"
    }
}

impl Workload {
    /// Finds `Kind/name` or `namespace/Kind/name`. `entry` is the place of the entry that asks.
    pub fn find(
        from: &str,
        container: Option<&str>,
        manifests: &Manifests,
        entry: &Place,
    ) -> Result<Self, Problem> {
        let documents: Vec<_> = manifests
            .skipped
            .iter()
            .chain(&manifests.installed)
            .collect();
        let Document { value, place } = select(from, &documents, &entry.at("from"))?;
        let written = value.pointer(template_pointer(value));
        let template: PodTemplateSpec = view::read(written.unwrap_or(&Value::Null))
            .map_err(|error| place.problem(format!("{}: {error}", error.path.join("."))))?;
        let (metadata, pod) = (template.metadata, template.spec);
        let (metadata, pod) = (metadata.unwrap_or_default(), pod.unwrap_or_default());

        let annotations = metadata.annotations.unwrap_or_default();
        let name = container.or(annotations.get(DEFAULT_CONTAINER).map(String::as_str));
        let container = choose_container(&pod, name, &entry.at("container"))?;
        let namespace = namespace_of(value).to_owned();
        let labels = metadata.labels.unwrap_or_default();
        let services = selecting(&documents, &namespace, &labels);
        // A registration that cannot be read has been reported with the manifests.
        let hooks = manifests.objects().flat_map(hooks_of).flatten();
        let names = services.iter().filter_map(|s| s.metadata.name.as_ref());
        Ok(Self {
            place: place.clone(),
            object: value.clone(),
            services: names.map(|name| format!("{namespace}/{name}")).collect(),
            port: hook_port(&container, &services, &hooks.collect::<Vec<_>>()),
            volumes: pod.volumes.clone().unwrap_or_default(),
            namespace,
            container,
            pod,
        })
    }

    /// `namespace/name` of its Pod's account.
    pub fn account(&self) -> String {
        let names = [&self.pod.service_account_name, &self.pod.service_account];
        let name = names.into_iter().flatten().find(|name| !name.is_empty());
        format!(
            "{}/{}",
            self.namespace,
            name.map_or("default", String::as_str)
        )
    }

    /// Whether a manifest is this workload, or a Service in front of it.
    pub fn stands_for(&self, manifest: &Value) -> bool {
        let name = format!("{}/{}", namespace_of(manifest), manifest.name());
        *manifest == self.object || (manifest.kind() == "Service" && self.services.contains(&name))
    }

    /// The number of a port that a probe or a Service names.
    pub fn port_number(&self, port: &IntOrString) -> Option<u16> {
        port_number(&self.container, port)
    }

    /// The name of the Pod that a replica takes itself for.
    pub fn pod_name(&self, replica: usize) -> String {
        if self.object.kind() == "Pod" && replica == 0 {
            return self.object.name().to_owned();
        }
        format!("{}-{replica}", self.object.name())
    }

    /// The workload and a Pod for each replica, since servers look them up. None of them can run.
    pub fn objects(&self, replicas: usize) -> Vec<Value> {
        let mut workload = self.object.clone();
        workload["metadata"]["namespace"] = self.namespace.as_str().into();
        let mut template = Value::Null;
        if let Some(written) = workload.pointer_mut(template_pointer(&self.object)) {
            let unscheduled = json!({"schedulerName": NO_SCHEDULER, "nodeName": null});
            json_patch::merge(written, &json!({"spec": unscheduled}));
            template = written.clone();
        }
        let mut objects = Vec::new();
        for replica in 0..replicas {
            let metadata = json!({"namespace": self.namespace, "name": self.pod_name(replica)});
            let mut pod = template.clone();
            let identity = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
            json_patch::merge(&mut pod, &identity);
            add_claimed_volumes(&mut pod, &self.object);
            objects.push(pod);
        }
        if self.object.kind() != "Pod" {
            objects.push(workload);
        }
        objects
    }
}

/// A StatefulSet's controller adds a volume for each claim template, which the mounts rely on.
fn add_claimed_volumes(pod: &mut Value, workload: &Value) {
    let claims = workload.items("/spec/volumeClaimTemplates");
    if !claims.is_empty() {
        let claimed = claims
            .iter()
            .map(|claim| json!({"name": claim.name(), "emptyDir": {}}));
        let own = pod.items("/spec/volumes").iter().cloned();
        pod["spec"]["volumes"] = own.chain(claimed).collect();
    }
}

fn select<'a>(
    from: &str,
    documents: &[&'a Document],
    place: &Place,
) -> Result<&'a Document, Problem> {
    let mut known = Vec::new();
    let mut found = Vec::new();
    for document in documents.iter().filter(|d| KINDS.contains(&d.value.kind())) {
        let short = document.value.title();
        let long = format!("{}/{short}", namespace_of(&document.value));
        if from.eq_ignore_ascii_case(&short) || from.eq_ignore_ascii_case(&long) {
            found.push(*document);
        }
        known.push(short);
    }
    match found[..] {
        [document] => Ok(document),
        [] if known.is_empty() => Err(place
            .problem("the manifests have no workload")
            .help("add the file with the server's Deployment to `manifests`")),
        [] => Err(place
            .problem(format!("the manifests have no workload `{from}`"))
            .help(format!("they have {}", known.join(", ")))),
        _ => Err(place
            .problem(format!("several namespaces have a {from}"))
            .help("write it as namespace/Kind/name")),
    }
}

fn choose_container(
    pod: &PodSpec,
    name: Option<&str>,
    place: &Place,
) -> Result<Container, Problem> {
    let found = match (name, &pod.containers[..]) {
        (Some(name), containers) => containers.iter().find(|found| found.name == name),
        (None, [only]) => Some(only),
        (None, _) => None,
    };
    found.cloned().ok_or_else(|| {
        let names: Vec<_> = pod.containers.iter().map(|found| &*found.name).collect();
        let message = match name {
            Some(name) => format!("the workload has no container `{name}`"),
            None => format!("the workload has {} containers", names.len()),
        };
        let help = format!("name the server's with `container:`: {}", names.join(", "));
        place.problem(message).help(help)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deployment(namespace: &str, containers: &Value) -> Value {
        let template =
            json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": containers}});
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"namespace": namespace, "name": "hook"},
            "spec": {"template": template},
        })
    }

    fn service(name: &str, target: &Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name},
            "spec": {"selector": {"a": "b"}, "ports": [{"port": 443, "targetPort": target}]},
        })
    }

    fn find(from: &str, objects: &[Value]) -> Result<Workload, String> {
        let documents = objects.iter().map(|value| Document {
            value: value.clone(),
            place: Place::default(),
        });
        let mut manifests = Manifests::default();
        manifests.installed = documents.collect();
        Workload::find(from, None, &manifests, &Place::default()).map_err(|error| error.message)
    }

    #[test]
    fn the_port_is_the_one_that_the_hooks_service_leads_to() {
        let ports = json!([{"containerPort": 1}, {"name": "tls", "containerPort": 2}]);
        let container = json!({"name": "c", "ports": ports, "resources": {"limits": {"cpu": 1}}});
        let registration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "webhooks": [{"clientConfig": {"service": {"namespace": "default", "name": "hooks"}}}],
        });
        let objects = [
            deployment("", &json!([container])),
            service("metrics", &json!(1)),
            service("hooks", &json!("tls")),
            registration,
        ];
        let workload = find("deployment/hook", &objects).unwrap();
        assert_eq!(workload.port, Some(2));
        assert_eq!(workload.account(), "default/default");
    }

    #[test]
    fn an_ambiguous_name_is_refused() {
        let (one, two) = (
            json!([{"name": "a"}]),
            json!([{"name": "a"}, {"name": "b"}]),
        );
        let objects = [deployment("x", &one), deployment("y", &two)];
        assert_eq!(find("x/Deployment/hook", &objects).unwrap().namespace, "x");
        for (from, message) in [
            (
                "Deployment/hook",
                "several namespaces have a Deployment/hook",
            ),
            ("y/Deployment/hook", "the workload has 2 containers"),
            (
                "Deployment/other",
                "the manifests have no workload `Deployment/other`",
            ),
        ] {
            assert_eq!(find(from, &objects).unwrap_err(), message);
        }
    }
}
