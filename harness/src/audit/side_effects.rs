//! `dry-run`: writes that a webhook makes while it answers a dry run.
//!
//! Such a write carries no tag, and a reconciler in the same process writes too. So one that falls inside a hook's
//! call is only a suspect, until it does so again after the webhook has been quiet.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Audit, Probe};
use crate::{
    config::Check,
    environment::{Error, Running},
    finding::{set_up, unless_mistaken},
    runner::{self, Session},
    scenario::{Action, Scenario},
    transcript::Record,
};

const QUIET: Duration = Duration::from_millis(100);
const MOST_WAITS: usize = 20;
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
        let open = record.calls.iter().filter(|call| (call.started..call.started + call.duration).contains(at));
        open.max_by_key(|call| call.started + call.duration).map(|call| (&call.hook, write))
    })
}

pub fn observe(probe: &mut Probe, action: &Action, record: &Record) {
    let environment = &probe.session.environment;
    let is_observed =
        environment.cluster.is_ours && environment.webhooks.iter().any(|webhook| !webhook.entry.command.is_empty());
    if is_observed && !record.calls.is_empty() {
        probe.audit.count(Check::DryRun);
    }
    for (hook, write) in during_calls(record, &environment.tap.take_writes()) {
        if probe.audit.suspects.iter().filter(|known| known.hook == *hook && known.write == *write).count()
            < SUSPECTS_EACH
        {
            let (title, scenario, action) =
                (probe.title(record), probe.scenario.clone(), Action { dry_run: true, ..action.clone() });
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

pub async fn confirm(audit: &mut Audit, environment: &Arc<Running>) -> Result<(), Error> {
    for Suspect { hook, write, title, scenario, index, action } in std::mem::take(&mut audit.suspects) {
        let repeat = async |session: &mut Session| {
            set_up(session, &scenario, index).await?;
            for _ in 0..MOST_WAITS {
                environment.tap.take_writes();
                tokio::time::sleep(QUIET).await;
                if environment.tap.take_writes().is_empty() {
                    break;
                }
            }
            let record = unless_mistaken(session.perform(&action, None).await)?.unwrap_or_default();
            Ok(during_calls(&record, &environment.tap.take_writes()).any(|(again, _)| *again == hook))
        };
        if !audit.findings.contains_key(&(Check::DryRun, hook.clone()))
            && runner::in_turn(environment, &scenario, repeat).await?
        {
            audit.report(Check::DryRun, &hook, format!("A dry run of {title} causes a real {write}."), false);
        }
    }
    Ok(())
}
