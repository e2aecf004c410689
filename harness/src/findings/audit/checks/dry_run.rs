//! `dry-run`: writes that a webhook makes while it answers a dry run.
//!
//! Such a write carries no tag, and a reconciler in the same process writes too. So one that falls
//! inside a hook's call is only a suspect, until it does so several times more, and never in the
//! moments before and after.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use async_trait::async_trait;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::{Origin, Sample},
            sighting::Sighting,
            trial::Trial,
        },
        finding::Explanation,
        installed,
    },
    project::scenario::Action,
    transcript::Record,
};

/// How long the webhook is watched before and after a dry run, for writes that it makes anyway.
const QUIET: Duration = Duration::from_millis(100);
const CONFIRMATIONS: usize = 3;
const SUSPECTS_EACH: usize = 3;

#[derive(Default)]
pub struct DryRun {
    suspects: Vec<Suspect>,
}

/// A write that came while a hook was answering a dry run.
struct Suspect {
    hook: String,
    /// Such as "CREATE of configmaps".
    write: String,
    origin: Origin,
    action: Action,
}

#[async_trait(?Send)]
impl Check for DryRun {
    fn description(&self) -> &'static Description {
        &Description {
            name: "dry-run",
            method: "Notes the webhook's writes to the cluster during its calls for a dry run, and \
                     confirms each three times, to rule out a reconciler.",
            needs: "a cluster of its own, and a scenario that reaches a server that it started",
            explanation: Explanation {
                consequence: "The hook writes to the cluster during a dry run, so `kubectl diff` \
                              and GitOps previews change things.",
                fix: "Skip side effects when `request.dryRun` is true, and declare sideEffects \
                      NoneOnDryRun.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        let Some(writes) = installed::take_writes(trial.probe.environment()) else {
            return Ok(());
        };
        if record.has_calls() {
            trial.count();
        }
        for (at, write) in writes {
            if let Some(hook) = hook_at(record, at)
                && trial.is_due(format!("{hook} {write}"), SUSPECTS_EACH)
            {
                self.suspects.push(Suspect {
                    hook: hook.to_owned(),
                    write,
                    origin: sample.origin.clone(),
                    action: sample.action.clone(),
                });
            }
        }
        Ok(())
    }

    async fn after_scenarios(&mut self, lab: &mut Lab<'_>, _: &[Sample]) -> Result<(), Error> {
        let mut convicted = HashSet::new();
        for suspect in &self.suspects {
            if !convicted.contains(&suspect.hook) && suspect.is_confirmed(lab).await? {
                convicted.insert(&suspect.hook);
                let (title, write) = (&suspect.origin.title, &suspect.write);
                let evidence = format!("A dry run of {title} causes a real {write}.");
                lab.report(Sighting {
                    seen_at: suspect.origin.place.clone(),
                    ..Sighting::new(&suspect.hook, evidence)
                });
            }
        }
        Ok(())
    }
}

impl Suspect {
    /// Each try has a fresh namespace, since a hook may write only what is not there yet.
    async fn is_confirmed(&self, lab: &mut Lab<'_>) -> Result<bool, Error> {
        // Most suspects are a coincidence, which one more dry run shows with no wait.
        let mut recurs = false;
        lab.experiment_at(&self.origin, &self.action, async |trial| {
            let record = trial.probe.dry_run(&self.action).await?.unwrap_or_default();
            recurs = self.writers(trial, &record).contains(&Some(&self.hook));
            Ok(())
        })
        .await?;
        if !recurs {
            return Ok(false);
        }
        for _ in 0..CONFIRMATIONS {
            let mut wrote = false;
            lab.experiment_at(&self.origin, &self.action, async |trial| {
                wrote = self.writes_again(trial).await?;
                Ok(())
            })
            .await?;
            if !wrote {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the dry run, and nothing else, makes the write.
    async fn writes_again(&self, trial: &mut Trial<'_, '_>) -> Result<bool, Error> {
        // A reconciler's answer to the steps so far does not count either way.
        tokio::time::sleep(QUIET).await;
        installed::take_writes(trial.probe.environment());
        tokio::time::sleep(QUIET).await;
        let record = trial.probe.dry_run(&self.action).await?.unwrap_or_default();
        tokio::time::sleep(QUIET).await;
        let writers = self.writers(trial, &record);
        Ok(!writers.is_empty() && writers.iter().all(|hook| *hook == Some(&self.hook)))
    }

    /// For each such write since the last look, the hook whose call it fell in.
    fn writers<'r>(&self, trial: &Trial, record: &'r Record) -> Vec<Option<&'r str>> {
        let mut writes = installed::take_writes(trial.probe.environment()).unwrap_or_default();
        writes.retain(|(_, write)| *write == self.write);
        writes.iter().map(|(at, _)| hook_at(record, *at)).collect()
    }
}

/// The hook whose call was under way at this moment.
fn hook_at(record: &Record, at: Instant) -> Option<&str> {
    let calls = record.calls();
    let open = calls.filter(|call| (call.started..call.started + call.duration).contains(&at));
    // Of validating hooks that run side by side, the one that waited for the write ends last.
    let call = open.max_by_key(|call| call.started + call.duration)?;
    Some(&call.hook)
}
