//! `self-lockout`: a hook that is asked about the very Pods that serve it.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::{Environment, Error},
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            outage,
            sample::{Origin, Sample},
        },
        edit::merged,
        finding::Explanation,
        steps::{allowed, create, past_hooks},
    },
    k8s::{containment::first_difference, object::Fields, registration::Hook},
    project::{
        Project,
        manifests::{Declared, Manifests},
        scenario::{Action, Scenario, User},
    },
};

pub struct SelfLockout;

#[async_trait(?Send)]
impl Check for SelfLockout {
    fn description(&self) -> &'static Description {
        &Description {
            name: "self-lockout",
            method: "Creates a Pod of the workload that serves a hook, as its controller \
                     would. Reports the hook if it is asked and fails closed.",
            needs: "a workload in the manifests for a hook that fails closed",
            explanation: Explanation {
                consequence: "The hook fails closed and matches its own Pods, so once they are all \
                              down none can be created.",
                fix: "Leave its namespace out with a namespaceSelector.",
            },
        }
    }

    async fn after_scenarios(&mut self, lab: &mut Lab<'_>, _: &[Sample]) -> Result<(), Error> {
        for Server {
            workload,
            namespace,
            hooks,
        } in servers(lab.environment)
        {
            let home = json!({
                "apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace},
            });
            let origin = Origin::after_all(Scenario {
                given: vec![allowed(past_hooks(create(home)))],
                ..Scenario::default()
            });
            let request = pod_of(workload, &namespace);
            let subject = format!("the Pods of {}", workload.title());
            lab.experiment_at(&origin, &request, async |trial| {
                let is_own = |hook: &str| hooks.iter().any(|own| own == hook);
                outage::report_dependence(trial, &request, &subject, is_own).await
            })
            .await?;
        }
        Ok(())
    }
}

/// A workload, with the hooks that it serves and that fail closed.
struct Server<'a> {
    workload: &'a Value,
    namespace: String,
    hooks: Vec<String>,
}

fn servers(environment: &Environment) -> Vec<Server<'_>> {
    let mut servers: Vec<Server> = Vec::new();
    let hooks = environment.hooks.admission();
    for hook in hooks.iter().filter(|hook| hook.fails_closed) {
        for (workload, namespace) in serving(&environment.project, hook) {
            let name = hook.name.clone();
            match servers.iter_mut().find(|known| known.workload == workload) {
                Some(known) => known.hooks.push(name),
                None => servers.push(Server {
                    workload,
                    namespace,
                    hooks: vec![name],
                }),
            }
        }
    }
    servers
}

/// The workloads that serve a hook, each with its namespace: the one that its entry's `from`
/// names, or else those behind its Service.
fn serving<'a>(project: &'a Project, hook: &Declared<Hook>) -> Vec<(&'a Value, String)> {
    let (entries, manifests) = (&project.config.webhooks, &project.manifests);
    let entry = hook
        .entry(entries)
        .ok()
        .and_then(|index| entries.get(index));
    if let Some(named) = entry.and_then(|entry| entry.workload.as_ref()) {
        let own = documents(manifests)
            .filter(|object| named.stands_for(object) && has_controller(object));
        return own
            .map(|object| (object, named.namespace.clone()))
            .collect();
    }
    let Some((namespace, service)) = &hook.target.service else {
        return Vec::new();
    };
    let behind = workloads(manifests, namespace, service).into_iter();
    behind.map(|object| (object, namespace.clone())).collect()
}

fn documents(manifests: &Manifests) -> impl Iterator<Item = &Value> {
    let documents = manifests.skipped.iter().chain(&manifests.installed);
    documents.map(|document| &document.value)
}

fn has_controller(object: &Value) -> bool {
    matches!(object.kind(), "Deployment" | "StatefulSet" | "DaemonSet")
}

/// The workloads behind a Service. Without the Service, all in its namespace are taken to be.
fn workloads<'a>(manifests: &'a Manifests, namespace: &str, service: &str) -> Vec<&'a Value> {
    let neighbours: Vec<_> = documents(manifests)
        .filter(|object| object.namespace() == namespace || object.namespace().is_empty())
        .collect();
    let selector = neighbours
        .iter()
        .find(|object| object.kind() == "Service" && object.name() == service)
        .map(|service| &service["spec"]["selector"]);
    let workloads = neighbours.iter().copied().filter(|object| {
        let labels = &object["spec"]["template"]["metadata"]["labels"];
        has_controller(object)
            && selector.is_none_or(|selector| first_difference(selector, labels).is_none())
    });
    workloads.collect()
}

/// The create of one of a workload's Pods, by its controller.
fn pod_of(workload: &Value, namespace: &str) -> Action {
    let own = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": namespace, "generateName": format!("{}-", workload.name())},
        // None of these decides which hooks match, and each would have to exist.
        "spec": {"serviceAccountName": null, "serviceAccount": null, "priorityClassName": null},
    });
    let controller = match workload.kind() {
        "Deployment" => "replicaset".to_owned(),
        kind => kind.to_lowercase(),
    };
    let user = User {
        name: format!("system:serviceaccount:kube-system:{controller}-controller"),
        ..User::default()
    };
    Action {
        user: Some(user),
        ..create(merged(&workload["spec"]["template"], &own))
    }
}
