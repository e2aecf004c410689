//! Requests that must get through while a hook is down, for the checks that know of some.

use super::{sighting::Sighting, trial::Trial};
use crate::{
    environment::Error,
    findings::steps::{as_dry_run, expecting},
    project::scenario::{Action, Expect},
    transcript::Call,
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
    let (closed, others): (Vec<&Call>, Vec<&Call>) = record
        .calls()
        .partition(|call| call.fails_closed && is_suspect(&call.hook));
    // A `fault` would show the outage itself, but could not fire once the hook is left out.
    let expect = Expect {
        hooks: Some(others.iter().map(|call| call.hook.clone()).collect()),
        ..Expect::default()
    };
    let step = expecting(as_dry_run(request.clone()), expect);
    let asked = closed
        .iter()
        .map(|call| (&*call.hook, format!("It is asked about {subject}.")));
    let refusing = record
        .objectors()
        .filter(|objector| objector.call().is_none());
    let refusing = refusing
        .filter(|objector| is_suspect(objector.by()))
        .map(|objector| (objector.by(), format!("It refuses {subject}.")));
    for (culprit, evidence) in asked.chain(refusing) {
        // Shrinking would drop the very labels and namespace that a fix selects by.
        let sighting = Sighting::new(culprit, evidence).shown_by([step.clone()]);
        trial.report(sighting.shared().keeping("/metadata"));
    }
    Ok(())
}
