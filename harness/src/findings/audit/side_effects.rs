//! `dry-run`: writes that a webhook makes while it answers a dry run.
//!
//! Such a write carries no tag, and a reconciler in the same process writes too. So one that falls inside a hook's
//! call is only a suspect, until it does so several times more, and never in the moments before and after.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Audit, Probe};
use crate::{
    config::Check,
    environment::{Environment, Error},
    finding::{set_up, skip_if_invalid},
    runner::{self, Session},
    scenario::{Action, Scenario},
    transcript::Record,
};

const QUIET: Duration = Duration::from_millis(100);
const CONFIRMATIONS: usize = 3;
const SUSPECTS_EACH: usize = 3;

pub struct Suspect {
    hook: String,
    write: String,
    title: String,
    scenario: Scenario,
    index: usize,
    action: Action,
}

/// Each write, with the hook during whose call it came.
fn during_calls<'a>(
    record: &'a Record,
    writes: &'a [(Instant, String)],
) -> impl Iterator<Item = (&'a String, &'a String)> {
    writes.iter().filter_map(|(at, write)| {
        // Of validating hooks that run side by side, the one that waited for the write ends last.
        let open = record
            .calls()
            .filter(|call| (call.started..call.started + call.duration).contains(at));
        open.max_by_key(|call| call.started + call.duration)
            .map(|call| (&call.hook, write))
    })
}

pub fn observe(probe: &mut Probe, action: &Action, record: &Record) {
    let environment = &probe.session.environment;
    let is_observed = environment.cluster.is_ours
        && environment
            .webhooks
            .iter()
            .any(|webhook| !webhook.entry.command.is_empty());
    if is_observed && record.has_calls() {
        probe.audit.count(Check::DryRun);
    }
    for (hook, write) in during_calls(record, &environment.tap.take_writes()) {
        if probe
            .audit
            .suspects
            .iter()
            .filter(|known| known.hook == *hook && known.write == *write)
            .count()
            < SUSPECTS_EACH
        {
            let (title, scenario, action) = (
                probe.title(record),
                probe.scenario.clone(),
                Action {
                    dry_run: true,
                    ..action.clone()
                },
            );
            probe.audit.suspects.push(Suspect {
                hook: hook.clone(),
                write: write.clone(),
                title,
                scenario,
                index: probe.index,
                action,
            });
        }
    }
}

impl Suspect {
    /// Plays the scenario afresh, and says whether the dry run, and nothing else, makes the write.
    async fn writes_again(&self, session: &mut Session) -> Result<bool, Error> {
        let tap = session.environment.tap.clone();
        set_up(session, &self.scenario, self.index).await?;
        // A reconciler's answer to the steps so far does not count either way.
        tokio::time::sleep(QUIET).await;
        tap.take_writes();
        tokio::time::sleep(QUIET).await;
        let record =
            skip_if_invalid(session.perform(&self.action, None).await)?.unwrap_or_default();
        tokio::time::sleep(QUIET).await;
        let mut writes = tap.take_writes();
        writes.retain(|(_, write)| *write == self.write);
        let by_hook = during_calls(&record, &writes)
            .filter(|(hook, _)| **hook == self.hook)
            .count();
        Ok(by_hook > 0 && by_hook == writes.len())
    }
}

pub async fn confirm(audit: &mut Audit, environment: &Arc<Environment>) -> Result<(), Error> {
    for suspect in std::mem::take(&mut audit.suspects) {
        let mut is_confirmed = !audit
            .findings
            .contains_key(&(Check::DryRun, suspect.hook.clone()));
        for _ in 0..CONFIRMATIONS {
            is_confirmed = is_confirmed
                && runner::in_turn(environment, &suspect.scenario, async |session| {
                    suspect.writes_again(session).await
                })
                .await?;
        }
        if is_confirmed {
            let Suspect {
                hook, write, title, ..
            } = suspect;
            audit.report(
                Check::DryRun,
                &hook,
                format!("A dry run of {title} causes a real {write}."),
                false,
            );
        }
    }
    Ok(())
}
