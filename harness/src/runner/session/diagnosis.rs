//! What may explain a step that was not as expected.

use std::collections::BTreeSet;

use crate::{
    environment::Environment,
    hooks::server::{LogMark, Webhook},
    project::scenario::Outcome,
    transcript::Record,
};

/// A step's last lines are the ones nearest to its result.
const MOST_LOG_LINES: usize = 20;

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
        .flat_map(Webhook::diagnosis)
        .collect()
}

/// The positions in the config's `webhooks` of the servers that may have broken the request.
fn suspect_servers(environment: &Environment, record: &Record) -> BTreeSet<usize> {
    let calls = record.calls();
    let broken: Vec<_> = calls
        .filter(|call| call.is_broken() && !call.injected)
        .map(|call| &call.hook)
        .collect();
    // Conversion calls are not recorded, so with no call at all any server may be the cause.
    let hooks = environment.hooks.all().into_iter();
    hooks
        .filter(|hook| !record.has_calls() || broken.contains(&&hook.name))
        .filter_map(|hook| environment.server_of(&hook))
        .collect()
}

/// The servers' logs from the moment at which a step began.
pub struct StepLogs(Vec<LogMark>);

impl StepLogs {
    pub fn begin(environment: &Environment) -> Self {
        Self(environment.webhooks.iter().map(Webhook::mark_log).collect())
    }

    /// What each server has printed since, redacted. `namespace` is the scenario's.
    pub fn excerpts(&self, environment: &Environment, namespace: &str) -> Vec<String> {
        let mut excerpts = Vec::new();
        for (server, mark) in environment.webhooks.iter().zip(&self.0) {
            for (name, log) in server.log_since(mark) {
                let mut lines: Vec<_> = log.lines().collect();
                // Lines that name another scenario's namespace are about that one's requests.
                lines.retain(|line| {
                    line.contains(namespace) || !super::namespace::is_named_in(line)
                });
                let last = &lines[lines.len().saturating_sub(MOST_LOG_LINES)..];
                if !last.is_empty() {
                    let quoted = last.join("\n  | ");
                    excerpts.push(format!("{name} printed during this step:\n  | {quoted}"));
                }
            }
        }
        excerpts
    }
}
