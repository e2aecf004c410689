//! `scale-bypass`.

use serde_json::{Value, json};

use super::{
    Probe,
    deletion::{about, is_checked},
};
use crate::{
    config::Check,
    environment::Error,
    finding::{expecting, skip_if_invalid},
    object::Fields,
    scenario::{Action, Expect, Outcome, Patch, Verb},
    transcript::Decision,
};

/// Too few, an even number, and too many.
const COUNTS: [i64; 6] = [0, 1, 2, 101, 10_000, i32::MAX as i64];

pub async fn check(probe: &mut Probe<'_>, action: &Action, stored: &Value) -> Result<(), Error> {
    let Some(located) = skip_if_invalid(probe.session.locate(action))? else {
        return Ok(());
    };
    let resource = &located.resource;
    if !resource.has_subresource("scale")
        || !is_checked(probe, &located, "UPDATE")
        || !probe.is_due(format!("scale {}", resource.kind))
    {
        return Ok(());
    }
    let project = probe.session.environment.project.clone();
    let crds = project
        .manifests
        .objects()
        .filter(|crd| crd.is_crd() && crd.name() == resource.full_name());
    let version = crds
        .flat_map(|crd| crd.items("/spec/versions"))
        .find(|version| version["name"] == resource.version);
    let path = version.map_or(".spec.replicas", |version| {
        version.text("/subresources/scale/specReplicasPath")
    });
    let patch = about(probe, Verb::Patch, action, &located, stored.name());
    let direct = |count: &Value| {
        let change = path
            .rsplit('.')
            .filter(|key| !key.is_empty())
            .fold(count.clone(), |inner, key| json!({key: inner}));
        Action {
            patch: Some(Patch::Merge(change)),
            ..patch.clone()
        }
    };

    // A hook that refuses every update says nothing about counts.
    let present = stored
        .pointer(&path.replace('.', "/"))
        .unwrap_or(&Value::Null);
    if probe
        .dry_run(&direct(present))
        .await?
        .is_none_or(|record| record.outcome != Outcome::Allowed)
    {
        return Ok(());
    }
    for count in COUNTS.map(Value::from) {
        let Some(refused) = probe
            .dry_run(&direct(&count))
            .await?
            .filter(|record| record.outcome == Outcome::Denied)
        else {
            continue;
        };
        probe.audit.count(Check::ScaleBypass);
        let change = Some(Patch::Merge(json!({"spec": {"replicas": count}})));
        let scaled = Action {
            patch: change,
            subresource: Some("scale".into()),
            ..patch.clone()
        };
        if let (Some(culprit), Some(Outcome::Allowed)) = (
            refused.objectors().next().map(Decision::by),
            probe.dry_run(&scaled).await?.map(|r| r.outcome),
        ) {
            let evidence = format!(
                "{} is denied {count} replicas, but gets them through /scale.",
                probe.title(&refused)
            );
            let steps = [direct(&count), scaled]
                .map(|action| expecting(action, Expect::outcome(Outcome::Denied)));
            probe.report(Check::ScaleBypass, culprit, &evidence, steps.into());
        }
    }
    Ok(())
}
