//! Requests that must get through while a hook is down, for the checks that know of some.

use super::{sighting::Sighting, trial::Trial};
use crate::{
    environment::Error,
    findings::steps::{allowed, as_dry_run},
    project::scenario::{Action, Fault, HookFault},
};

/// Sends a request that the cluster depends on as a dry run. Among the hooks and policies that
/// `is_suspect`, reports each hook that is asked and fails closed, and each policy that objects.
pub(super) async fn report_dependence(
    trial: &mut Trial<'_, '_>,
    request: &Action,
    subject: &str,
    is_suspect: impl Fn(&str) -> bool,
) -> Result<(), Error> {
    let Some(record) = trial.probe.dry_run(request).await? else {
        return Ok(());
    };
    // A request that ends before admission, as for want of its object, shows nothing.
    if record.is_unrelated_refusal() && !record.has_calls() {
        return Ok(());
    }
    trial.count();
    let request = as_dry_run(request.clone());
    for decision in record
        .decisions
        .iter()
        .filter(|decision| is_suspect(decision.by()))
    {
        let culprit = decision.by();
        let (evidence, action) = match decision.call() {
            Some(call) if call.fails_closed => (
                format!("It is asked about {subject}."),
                with_hook_down(&request, culprit),
            ),
            None if decision.objection().is_some() => {
                (format!("It refuses {subject}."), request.clone())
            }
            _ => continue,
        };
        // Shrinking would drop the very labels and namespace that a fix selects by.
        let sighting = Sighting::new(culprit, evidence).shown_by([allowed(action)]);
        trial.report(sighting.shared().keeping("/metadata"));
    }
    Ok(())
}

fn with_hook_down(request: &Action, hook: &str) -> Action {
    let fault = HookFault {
        hook: hook.to_owned(),
        with: Fault::Drop,
        // Once the hook is mended, it is not called.
        optional: true,
    };
    Action {
        fault: Some(fault),
        ..request.clone()
    }
}
