//! `self-lockout`: creates the webhook's own Pod, as its controller would, and sees which hooks are asked.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Audit;
use crate::{
    config::Check,
    environment::{Environment, Error},
    finding::expecting,
    manifest::{Hook, Manifests, Phase},
    object::{Fields, first_difference},
    runner::{self, Session},
    scenario::{Action, Expect, Fault, HookFault, Scenario, Step, Subject, User, Verb},
};

/// The workloads behind a hook's Service.
fn workloads<'a>(manifests: &'a Manifests, hook: &Hook) -> Vec<&'a Value> {
    let Some((namespace, name)) = &hook.target.service else {
        return Vec::new();
    };
    let objects = manifests
        .skipped
        .iter()
        .chain(&manifests.installed)
        .map(|document| &document.value);
    let neighbours =
        objects.filter(|object| object.namespace() == namespace || object.namespace().is_empty());
    let service = neighbours
        .clone()
        .find(|object| object.kind() == "Service" && object.name() == name);
    let is_selected = |workload: &&Value| {
        let labels = &workload["spec"]["template"]["metadata"]["labels"];
        service
            .is_none_or(|service| first_difference(&service["spec"]["selector"], labels).is_none())
    };
    neighbours
        .filter(|object| matches!(object.kind(), "Deployment" | "StatefulSet" | "DaemonSet"))
        .filter(is_selected)
        .collect()
}

fn scenario(hook: &Hook, workload: &Value) -> Scenario {
    let namespace = hook
        .target
        .service
        .as_ref()
        .map_or("default", |(namespace, _)| namespace);
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod"});
    json_patch::merge(&mut pod, &workload["spec"]["template"]);
    // Neither decides which hooks match, and each would have to exist.
    let without =
        json!({"serviceAccountName": null, "serviceAccount": null, "priorityClassName": null});
    json_patch::merge(
        &mut pod,
        &json!({"metadata": {"namespace": namespace, "generateName": format!("{}-", workload.name())}, "spec": without}),
    );
    let controller = if workload.kind() == "Deployment" {
        "replicaset".to_owned()
    } else {
        workload.kind().to_lowercase()
    };
    let user = User {
        name: format!("system:serviceaccount:kube-system:{controller}-controller"),
        groups: Vec::new(),
        rbac: false,
    };
    let fault = HookFault {
        // A fix usually keeps the hook from being asked.
        optional: true,
        hook: hook.name.clone(),
        with: Fault::Drop,
    };
    let create = Action {
        user: Some(user),
        fault: Some(fault),
        dry_run: true,
        ..Action::on(Verb::Create, Subject::Object(pod))
    };
    let home = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
    let given = Step {
        action: Action {
            bypass: true,
            ..Action::on(Verb::Create, Subject::Object(home))
        },
        ..Step::default()
    };
    Scenario {
        given: vec![given],
        steps: vec![expecting(create, Expect::default())],
        ..Scenario::default()
    }
}

pub async fn check(audit: &mut Audit, environment: &Arc<Environment>) -> Result<(), Error> {
    let project = &environment.project;
    for hook in project
        .hooks
        .iter()
        .filter(|hook| hook.fails_closed && hook.phase != Phase::Conversion)
    {
        for workload in workloads(&project.manifests, hook) {
            audit.count(Check::SelfLockout);
            if !hook.matches("CREATE", "", "pods", "") {
                continue;
            }
            let scenario = scenario(hook, workload);
            let run = runner::in_turn(environment, &scenario, async |session: &mut Session| {
                runner::play(session, &scenario).await
            })
            .await?;
            if run
                .records
                .iter()
                .flat_map(|record| record.calls())
                .any(|call| call.injected)
            {
                let evidence = format!("It is asked about the Pods of {}.", workload.title());
                // Shrinking would drop the very labels and namespace that a fix selects by.
                audit
                    .report(Check::SelfLockout, &hook.name, evidence, false)
                    .into_iter()
                    .for_each(|f| f.reproducer = Some(scenario.clone()));
            }
        }
    }
    Ok(())
}
