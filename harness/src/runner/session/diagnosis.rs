//! What may explain a step that was not as expected.

use std::collections::BTreeSet;

use crate::{
    environment::Environment, host::runtime::lock, project::scenario::Outcome, transcript::Record,
};

/// Lines to add to a step's failure: above all, what the servers behind its broken calls say.
pub fn diagnose(environment: &Environment, record: &Record) -> Vec<String> {
    if record.code == 404 && record.message.starts_with("namespaces \"") {
        return vec!["without its `namespace`, the object gets the scenario's".into()];
    }
    if record.outcome != Outcome::Failed || record.objecting_policy().is_some() {
        return Vec::new();
    }
    let suspects = suspect_servers(environment, record).into_iter();
    suspects
        .filter_map(|index| environment.webhooks.get(index))
        .flat_map(crate::hooks::server::Webhook::diagnosis)
        .map(|log| lock(&environment.log_redactor).text(&log))
        .collect()
}

/// The positions in the config's `webhooks` of the servers that may have broken the request.
fn suspect_servers(environment: &Environment, record: &Record) -> BTreeSet<usize> {
    let project = &environment.project;
    let calls = record.calls();
    let broken: Vec<_> = calls
        .filter(|call| call.is_broken() && !call.injected)
        .map(|call| &call.hook)
        .collect();
    // Conversion calls are not recorded, so with no call at all any server may be the cause.
    let hooks = project.hooks.iter();
    hooks
        .filter(|hook| !record.has_calls() || broken.contains(&&hook.name))
        .filter_map(|hook| hook.entry(&project.config.webhooks).ok())
        .collect()
}
