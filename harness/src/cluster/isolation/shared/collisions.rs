//! Finds what would keep a project from staying out of other users' way.

use super::run_id::MADE_LABEL;
use crate::{
    cluster::{client::Api, inventory, isolation::Error},
    k8s::registration::Phase,
    project::Project,
};

pub async fn check(api: &Api, project: &Project) -> Result<(), Error> {
    let mut hooks = project.hooks.iter();
    if let Some(hook) = hooks.find(|hook| hook.phase == Phase::Conversion) {
        return Err(Error::Conflict(format!(
            "{} has a conversion hook, which would get everyone's requests",
            hook.name
        )));
    }
    for entry in &project.config.webhooks {
        let is_started = entry.has_account();
        if is_started && entry.service_account.is_none() {
            let cause = "a webhook would run with an admin's rights; give it a `serviceAccount`";
            return Err(Error::Conflict(cause.into()));
        }
    }
    // Other runs' hooks are confined to those runs.
    for theirs in inventory::hooks(api, &format!("!{MADE_LABEL}")).await? {
        if let Some(ours) = project.hooks.iter().find(|ours| ours.overlaps(&theirs)) {
            return Err(Error::Conflict(format!(
                "{} in {}/{} overlaps {}; to test the webhook that is there, use `deployed: true`",
                theirs.name,
                theirs.phase.owner_kind(),
                theirs.owner,
                ours.name
            )));
        }
    }
    Ok(())
}
