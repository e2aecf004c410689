//! `dead-rule`: a rule that was meant for a served kind, and misses it.

use async_trait::async_trait;

use crate::{
    cluster::discovery::Discovery,
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::Sample,
            sighting::Sighting,
        },
        finding::Explanation,
        installed,
    },
    k8s::{resource::Resource, rule::Rule},
};

pub struct DeadRule;

#[async_trait(?Send)]
impl Check for DeadRule {
    fn description(&self) -> &'static Description {
        &Description {
            name: "dead-rule",
            method: "Holds each rule against what the API server serves. Reports one that names a \
                     kind by its singular, in another group, or in no served version, so that the \
                     kind is never matched. A kind that is not installed does not count.",
            needs: "a hook or a policy",
            explanation: Explanation {
                consequence: "It is never asked about this kind, and nothing says so: every such \
                              object is let in unchecked.",
                fix: "Name the resource by its plural, with its own group and a served version.",
            },
        }
    }

    async fn after_scenarios(&mut self, lab: &mut Lab<'_>, _: &[Sample]) -> Result<(), Error> {
        let discovery = lab.environment.discovery();
        for (name, rules) in installed::rules_by_owner(lab.environment) {
            for rule in &rules {
                lab.count();
                for pattern in rule.patterns() {
                    let Some(meant) = missed_kind(&rules, rule, pattern.plural, &discovery) else {
                        continue;
                    };
                    let evidence = format!(
                        "Its rule for `{}` matches nothing. The kind {} is `{}` in {}.",
                        pattern.plural,
                        meant.kind,
                        meant.plural,
                        meant.api_version(),
                    );
                    lab.report(Sighting::new(&name, evidence));
                }
            }
        }
        Ok(())
    }
}

/// The served kind that `written` is meant for, if none of its owner's `rules` reaches that kind.
fn missed_kind<'a>(
    rules: &[Rule],
    rule: &Rule,
    written: &str,
    discovery: &'a Discovery,
) -> Option<&'a Resource> {
    let served = discovery.0.iter().map(AsRef::as_ref);
    let mut named = served
        .clone()
        .filter(|resource| is_called(resource, written));
    // Two groups may have a kind of one name, so another group counts only if the rule's own are
    // installed and lack it.
    let is_installed = rule
        .api_groups
        .iter()
        .all(|group| discovery.has_group(group));
    let in_own_group = named
        .clone()
        .find(|resource| rule.has_group(&resource.group));
    let meant = in_own_group.or_else(|| named.next().filter(|_| is_installed))?;
    let mut versions = served.filter(|version| version.is(&meant.group, &meant.kind));
    let is_reached = versions.any(|version| {
        let mut rules = rules
            .iter()
            .filter(|rule| rule.has_version(&version.version));
        rules.any(|rule| rule.names_resource(version) || rule.covers(version, ""))
    });
    (!is_reached).then_some(meant)
}

fn is_called(resource: &Resource, written: &str) -> bool {
    let (written, kind) = (written.to_lowercase(), resource.kind.to_lowercase());
    written == resource.plural || written == kind || written == format!("{kind}s")
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;

    #[test]
    fn tells_a_slip_from_a_kind_that_is_not_installed() {
        let kinds = [("a.io", "Policy", "policies"), ("b.io", "Job", "jobs")];
        let served = kinds.map(|(group, kind, plural)| {
            Arc::new(Resource {
                group: group.into(),
                version: "v1".into(),
                kind: kind.into(),
                plural: plural.into(),
                ..Resource::default()
            })
        });
        let discovery = Discovery(served.into());
        for (group, version, written, is_missed) in [
            ("a.io", "v1", "policies", false),
            ("a.io", "v1", "policy", true),
            ("a.io", "v1", "policys", true),
            ("a.io", "v2", "policies", true),
            ("a.io", "v1", "jobs", true),
            ("absent.io", "v1", "jobs", false),
            ("a.io", "v1", "others", false),
        ] {
            let rule =
                json!({"apiGroups": [group], "apiVersions": [version], "resources": [written]});
            let rules = [serde_json::from_value::<Rule>(rule).unwrap()];
            let missed = missed_kind(&rules, &rules[0], written, &discovery);
            assert_eq!(missed.is_some(), is_missed, "{group}/{version} {written}");
        }
    }
}
