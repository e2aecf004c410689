//! Keeps a started environment in step with what its servers and scenarios do to the hooks.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{Environment, Error, install};
use crate::{
    cluster::{
        barriers::{self, Write},
        client::Request,
        discovery::Discovery,
    },
    hooks::{guard::phase_of, server::Webhook},
    host::runtime::{Poll, lock},
    k8s::resource::Resource,
    project::source::Place,
    transcript::Call,
};

/// How long a server gets to make a CRD, or to take in new objects, if it keeps writing.
const REACTION_TIME: Duration = Duration::from_secs(10);
/// A server that has written nothing for this long has nothing more to do.
const QUIET_TIME: Duration = Duration::from_secs(1);

/// Comes before each request of a scenario. It waits until the API server acts on the hooks,
/// policies and CRDs that servers have written, and fails if a hook has escaped the tap.
pub async fn catch_up(environment: &Environment) -> Result<(), Error> {
    let Some(router) = environment.adapter.router.get() else {
        return Ok(());
    };
    // A step must not overtake the proof that another step has begun.
    let _turn = environment.catching_up.lock().await;
    let unproven = std::mem::take(&mut lock(&environment.ledger).unproven);
    for (resource, names) in unproven.into_values() {
        for name in due_barriers(&environment.discovery(), &resource, names) {
            let write = Write {
                resource: &resource,
                namespace: "",
                name: &name,
            };
            barriers::settle(&environment.markers, write).await?;
        }
        if resource.is_crd() {
            environment.markers.catalog.refresh().await?;
        }
    }
    let guard = &environment.adapter.guard;
    Ok(guard.check(environment.api(), router).await?)
}

/// Which of these changed objects to pass a barrier for. One covers all earlier changes of its
/// kind, but each new CRD also has to be established.
fn due_barriers(
    discovery: &Discovery,
    resource: &Resource,
    names: BTreeSet<String>,
) -> Vec<String> {
    let (mut due, mut changed): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| {
        let (plural, group) = name.split_once('.').unwrap_or_default();
        let mut served = discovery.0.iter();
        resource.is_crd() && !served.any(|kind| kind.plural == plural && kind.group == group)
    });
    due.extend(changed.pop());
    due
}

/// Comes after each request of a scenario, with the API server's message and the tap's calls.
pub async fn check_answer(
    environment: &Environment,
    message: &str,
    calls: &[Call],
) -> Result<(), Error> {
    let (guard, Some(router)) = (&environment.adapter.guard, environment.adapter.router.get())
    else {
        return Ok(());
    };
    let unseen = guard.check_answer(message, calls);
    if unseen.is_err() || router.was_distrusted() {
        // What is stored tells the cause better.
        guard.verify(environment.api(), router).await?;
    }
    Ok(unseen?)
}

/// Comes at the end of a run, since the guard's watch may lag behind its last steps.
pub async fn verify_hooks(environment: &Environment) -> Result<(), Error> {
    let guard = &environment.adapter.guard;
    guard.check_refusals()?;
    match environment.adapter.router.get() {
        Some(router) => Ok(guard.verify(environment.api(), router).await?),
        None => Ok(()),
    }
}

/// Puts a registration or CRD that a step has written under guard. What the step sent whole was
/// routed before, but only the result of a patch can be.
pub async fn adopt(environment: &Environment, write: Write<'_>) -> Result<(), Error> {
    let adapter = &environment.adapter;
    let phase = phase_of(&write.resource.kind).filter(|_| !write.name.is_empty());
    let (Some(phase), Some(router)) = (phase, adapter.router.get()) else {
        return Ok(());
    };
    let path = write.resource.path("", write.name);
    let Some(stored) = environment.api().find(&path).await? else {
        adapter.guard.note_deleted(phase, write.name);
        return Ok(());
    };
    let mut routed = stored.clone();
    let hooks = adapter.meant_hooks(&mut routed, &Place::default());
    adapter
        .route(&mut routed, &hooks, None)
        .map_err(install::Error::from)?;
    if routed != stored {
        // A patch does not mind that the API server is writing a CRD's status meanwhile.
        let patch = json_patch::diff(&stored, &routed);
        environment
            .api()
            .call(Request::json_patch(path, &patch))
            .await?;
    }
    adapter.guard.note_stored(&routed, None, router);
    Ok(())
}

/// Takes the tap out of an answer's registrations and CRDs, which then read as they were written.
pub fn unroute(environment: &Environment, answer: &mut Value) {
    if let Some(router) = environment.adapter.router.get() {
        router.unroute(answer);
    }
}

/// Waits until `is_known`, which looks at discovery, or until no server is about to add a kind.
pub async fn await_kinds(
    environment: &Environment,
    is_known: impl Fn() -> bool,
) -> Result<(), Error> {
    let (start, poll) = (Instant::now(), Poll::within(REACTION_TIME));
    environment.markers.catalog.refresh().await?;
    let has_pods = environment
        .webhooks
        .iter()
        .any(|server| server.entry.from.is_some());
    let may_add_kinds = has_pods || lock(&environment.ledger).has_crds();
    while may_add_kinds
        && !is_known()
        && !are_servers_quiet(environment, start)
        && poll.again().await
    {
        catch_up(environment).await?;
    }
    catch_up(environment).await
}

/// Waits until the servers have taken in what has just been stored. They show that only by
/// writing a status.
pub async fn await_quiet(environment: &Environment) {
    let (start, poll) = (Instant::now(), Poll::within(REACTION_TIME));
    while !are_servers_quiet(environment, start) && poll.again().await {}
}

fn are_servers_quiet(environment: &Environment, since: Instant) -> bool {
    let mut quiet_times = environment.webhooks.iter().filter_map(Webhook::quiet_time);
    quiet_times.all(|quiet| quiet.min(since.elapsed()) >= QUIET_TIME)
}
