//! `control-plane`: the Leases by which the control plane and the nodes stay alive.

use async_trait::async_trait;
use serde_json::json;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            outage,
            sample::{Origin, Sample},
            trial::Trial,
        },
        finding::Explanation,
        installed,
        steps::{create, past_hooks},
    },
    project::scenario::{Action, Patch, Scenario, User, Verb},
};

/// A Lease that a cluster cannot do without, and who writes it.
struct Holder {
    namespace: &'static str,
    lease: &'static str,
    user: &'static str,
    groups: &'static [&'static str],
}

const HOLDERS: [Holder; 3] = [
    Holder {
        namespace: "kube-system",
        lease: "kube-controller-manager",
        user: "system:kube-controller-manager",
        groups: &[],
    },
    Holder {
        namespace: "kube-system",
        lease: "kube-scheduler",
        user: "system:kube-scheduler",
        groups: &[],
    },
    Holder {
        namespace: "kube-node-lease",
        lease: "audit",
        user: "system:node:audit",
        groups: &["system:nodes"],
    },
];

pub struct ControlPlane;

#[async_trait(?Send)]
impl Check for ControlPlane {
    fn description(&self) -> &'static Description {
        &Description {
            name: "control-plane",
            method: "Creates and renews the Leases of the controller manager, the scheduler and a \
                     node, as their real users. Reports a hook that is asked and fails closed, and \
                     a policy that refuses.",
            needs: "a hook or a policy",
            explanation: Explanation {
                consequence: "It stands in the way of the control plane's Leases. While it is down \
                              or refuses, the controller manager and the scheduler lose their \
                              leadership and nodes go NotReady, so nothing can bring it back.",
                fix: "Leave Leases out of its rules, or kube-system and kube-node-lease out with a \
                      namespaceSelector.",
            },
        }
    }

    async fn after_scenarios(&mut self, lab: &mut Lab<'_>, _: &[Sample]) -> Result<(), Error> {
        if installed::rules(lab.environment, &Scenario::default()).is_empty() {
            return Ok(());
        }
        let origin = Origin::after_all(Scenario::default());
        for holder in &HOLDERS {
            lab.experiment_at(&origin, &holder.acquire(), async |trial| {
                holder.try_lease(trial).await
            })
            .await?;
        }
        Ok(())
    }
}

impl Holder {
    fn acquire(&self) -> Action {
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"namespace": self.namespace, "name": self.lease},
            "spec": {"holderIdentity": "audit", "leaseDurationSeconds": 15},
        });
        let user = User {
            name: self.user.into(),
            groups: self.groups.iter().map(ToString::to_string).collect(),
            ..User::default()
        };
        Action {
            user: Some(user),
            ..create(lease)
        }
    }

    async fn try_lease(&self, trial: &mut Trial<'_, '_>) -> Result<(), Error> {
        let acquire = self.acquire();
        let subject = format!(
            "the Lease {}/{} of {}",
            self.namespace, self.lease, self.user
        );
        outage::report_dependence(trial, &acquire, &subject, |_| true).await?;
        // On another's cluster, a real component could find the Lease and take it to be held.
        if trial.probe.environment().cluster.is_ours {
            trial.lead_up(past_hooks(acquire.clone())).await?;
        }
        let renew = Action {
            verb: Verb::Patch,
            patch: Some(Patch::Merge(json!({"spec": {"leaseTransitions": 1}}))),
            ..trial.probe.by_name(&acquire)
        };
        outage::report_dependence(trial, &renew, &subject, |_| true).await
    }
}
