//! What each kind's hooks cost: dry-run creates, sent straight to a webhook that has a cluster.

use std::{
    fs,
    time::{Duration, Instant},
};

use admitkit::{Namespace, Replica};
use admitkit_tests::{ROOT, tenant};
use admitkit_webhook::kinds;
use serde_json::Value;

use crate::{
    Result, in_turns,
    reviews::{client_of, dry_run_review, load},
    row,
    workspace::Workspace,
};

const REVIEWS: u32 = 4000;
/// The first is what the others are compared with.
const FIXTURES: [&str; 5] = ["gcp-cluster", "balancer", "subnet", "database", "machines"];

/// One kind's review, and the hooks that it is sent to.
struct Case {
    kind: String,
    review: Value,
    urls: Vec<String>,
}

pub async fn compare(workspace: &Workspace) -> Result<()> {
    let environment = workspace.project().start().await?;
    let namespace = tenant(&environment, "10.0.0.0/8").await?;
    let replica = &environment.replicas()[0];
    let client = client_of(replica)?;
    let mut cases = Vec::new();
    for fixture in FIXTURES {
        cases.push(case(fixture, &namespace, replica).await?);
    }

    let times = in_turns(3, async || {
        let mut times = [Duration::ZERO; FIXTURES.len()];
        for (case, time) in cases.iter().zip(&mut times) {
            let start = Instant::now();
            for url in &case.urls {
                load(&client, url, &case.review, REVIEWS).await?;
            }
            *time = start.elapsed() / REVIEWS;
        }
        Ok(times)
    })
    .await?;
    for (Case { kind, .. }, time) in cases.iter().zip(times).skip(1) {
        let title = format!("A {kind}'s hooks over HTTPS, against a {}'s", cases[0].kind);
        row(&title, time, times[0]);
    }
    Ok(())
}

/// The review has the fixture as the hooks leave it, so that the validating hook allows it.
async fn case(fixture: &str, namespace: &Namespace, replica: &Replica) -> Result<Case> {
    let text = fs::read_to_string(format!("{ROOT}/tests/scenarios/fixtures/{fixture}.yaml"))?;
    let written: Value = serde_saphyr::from_str(&text)?;
    let step = namespace.create(&written).dry_run().await?;
    let mut object = step.assert_allowed().object().clone();
    object["metadata"]["namespace"] = namespace.name().into();

    let name = object["kind"].as_str().unwrap_or_default();
    let kind = kinds::named(name)?;
    let mut urls = Vec::new();
    for path in kind.paths() {
        urls.push(replica.fill(&format!("https://127.0.0.1:{{port}}{path}")));
    }
    Ok(Case {
        kind: name.to_owned(),
        review: dry_run_review(&object, kind.resource.plural),
        urls,
    })
}
