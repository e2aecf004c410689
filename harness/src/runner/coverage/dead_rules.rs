//! Finds the rules that nothing can reach.

use super::Decider;
use crate::{
    cluster::discovery::Discovery,
    k8s::rule::{Rule, Scope},
    project::config::serde_name,
};

/// What is wrong with each rule that names something the cluster does not serve.
pub(crate) fn dead_rules(deciders: &[Decider<'_>], discovery: &Discovery) -> Vec<String> {
    let mut found = Vec::new();
    for Decider { name, rules, .. } in deciders {
        for rule in *rules {
            for pattern in &rule.resources {
                if let Some(cause) = why_dead(rule, pattern, discovery) {
                    found.push(format!("{name} can never match {pattern}: {cause}"));
                }
            }
        }
    }
    found.dedup();
    found
}

fn why_dead(rule: &Rule, pattern: &str, discovery: &Discovery) -> Option<String> {
    let (plural, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
    let mut named: Vec<_> = discovery.0.iter().collect();
    named.retain(|one| rule.has_group(&one.group) && (plural == "*" || one.plural == plural));
    if named.is_empty() {
        return Some(format!(
            "no such resource is served in the group {}",
            quoted(&rule.api_groups)
        ));
    }
    let versions: Vec<_> = named.iter().map(|one| one.version.as_str()).collect();
    named.retain(|one| rule.has_version(&one.version));
    if named.is_empty() {
        let (served, wanted) = (versions.join(", "), quoted(&rule.api_versions));
        return Some(format!("it is served in {served}, not in {wanted}"));
    }
    if !matches!(subresource, "" | "*") && !named.iter().any(|one| one.has_subresource(subresource))
    {
        return Some("it has no such subresource".to_owned());
    }
    let has_other_scope = match rule.scope {
        Scope::Cluster => named.iter().all(|one| one.namespaced),
        Scope::Namespaced => named.iter().all(|one| !one.namespaced),
        Scope::Any => false,
    };
    has_other_scope.then(|| format!("its scope is not {}", serde_name(rule.scope)))
}

fn quoted(items: &[String]) -> String {
    let items: Vec<_> = items.iter().map(|item| format!("{item:?}")).collect();
    items.join(", ")
}
