//! `restricted-namespace`: what a mutator injects should keep to Pod Security's strictest profile.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::Sample,
            trial::Variation,
        },
        edit::merged,
        finding::Explanation,
        pods::{self, CONTAINER_LISTS},
        trouble::{Nature, Trouble},
    },
};

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

pub struct RestrictedNamespace;

#[async_trait(?Send)]
impl Check for RestrictedNamespace {
    fn description(&self) -> &'static Description {
        &Description {
            name: "restricted-namespace",
            method: "Hardens a Pod that a mutator changes, and creates it in a namespace that \
                     enforces the `restricted` profile. If only the change gets it refused, that \
                     is advice.",
            needs: "a scenario with a Pod that a mutator changes",
            explanation: Explanation {
                consequence: "What it injects breaks the `restricted` profile, so no Pod can start \
                              in a namespace that enforces it.",
                fix: "Give each injected container a securityContext with runAsNonRoot, no \
                      privilege escalation, all capabilities dropped and a seccomp profile.",
            },
        }
    }

    async fn after_scenarios(
        &mut self,
        lab: &mut Lab<'_>,
        samples: &[Sample],
    ) -> Result<(), Error> {
        for sample in samples.iter().filter(|sample| !sample.changed.is_empty()) {
            let Some(pod) = sample.admitted().filter(|object| pods::is_pod(object)) else {
                continue;
            };
            if !lab.reaches_new_code(sample) {
                continue;
            }
            let mut setting = sample.origin.setting();
            setting
                .namespace
                .labels
                .insert(ENFORCE.into(), "restricted".into());
            // The scenario's earlier Pods are not hardened, and would be refused there.
            setting
                .given
                .retain(|step| !step.action.object().is_some_and(pods::is_pod));
            setting.steps.retain(|step| {
                step.action
                    .object()
                    .is_some_and(|object| !pods::is_pod(object))
            });
            let difference = "when it is hardened and its namespace is restricted";
            let variation = Variation::of(sample.creating(hardened(pod)), difference.into());
            let origin = sample.origin.in_setting(setting);
            lab.experiment_at(&origin, &variation.action, async |trial| {
                if !trial.probe.is_valid(&variation.action).await? {
                    return Ok(());
                }
                trial.count();
                let record = trial.probe.dry_run(&variation.action).await?;
                if let Some(trouble) = record.as_ref().and_then(Trouble::malfunction) {
                    let sighting = trial.sighting_of(&trouble, &variation);
                    trial.report(match trouble.nature {
                        Nature::MadeInvalid => sighting.advice(),
                        _ => sighting,
                    });
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

/// The Pod with all that the profile asks for. What can be set for the whole Pod is set there, so
/// that an injected container is blamed only for what it cannot inherit.
fn hardened(pod: &Value) -> Value {
    let inherited = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let mut pod = merged(pod, &json!({"spec": {"securityContext": inherited}}));
    let hardening = json!({"securityContext": {
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
    }});
    for list in CONTAINER_LISTS {
        if let Some(Value::Array(containers)) = pod["spec"].get_mut(list) {
            for container in containers {
                json_patch::merge(container, &hardening);
            }
        }
    }
    pod
}
