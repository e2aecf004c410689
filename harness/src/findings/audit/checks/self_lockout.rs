//! `self-lockout`: a hook that is asked about the very Pods that serve it.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            outage,
            sample::{Origin, Sample},
        },
        edit::merged,
        finding::Explanation,
        installed,
        steps::{allowed, create, past_hooks},
    },
    k8s::{containment::first_difference, object::Fields},
    project::{
        manifests::Manifests,
        scenario::{Action, Scenario, User},
    },
};

pub struct SelfLockout;

#[async_trait(?Send)]
impl Check for SelfLockout {
    fn description(&self) -> &'static Description {
        &Description {
            name: "self-lockout",
            method: "Creates a Pod of the workload behind a hook's Service, as its controller \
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
        let manifests = &lab.environment.project.manifests;
        for ((namespace, service), hooks) in installed::closed_hooks_by_service(lab.environment) {
            for workload in workloads(manifests, &namespace, &service) {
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
        }
        Ok(())
    }
}

/// The workloads behind a Service. Without the Service, all in its namespace are taken to be.
fn workloads<'a>(manifests: &'a Manifests, namespace: &str, service: &str) -> Vec<&'a Value> {
    let documents = manifests.skipped.iter().chain(&manifests.installed);
    let neighbours: Vec<_> = documents
        .map(|document| &document.value)
        .filter(|object| object.namespace() == namespace || object.namespace().is_empty())
        .collect();
    let selector = neighbours
        .iter()
        .find(|object| object.kind() == "Service" && object.name() == service)
        .map(|service| &service["spec"]["selector"]);
    let workloads = neighbours.iter().copied().filter(|object| {
        let labels = &object["spec"]["template"]["metadata"]["labels"];
        matches!(object.kind(), "Deployment" | "StatefulSet" | "DaemonSet")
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
