//! Finds each mutating policy's change. The API server runs them in no fixed order and shows none,
//! so they are added one by one, by name, while a hook of the harness' own looks on.

use serde_json::Value;

use super::Inquiry;
use crate::{
    cluster::{
        barriers::policies::observer_name,
        client::{Error, Reply},
        wait::Wait,
    },
    k8s::object::{self, rewrite_texts},
    project::scenario::Verb,
    transcript::{
        Effect, Ruling,
        policies::{BoundPolicy, is_mutating_refusal, scope},
    },
};

/// The API server's words while its mutating policies have not read a new CRD's schema.
const SCHEMA_UNKNOWN: &str = "There can be a delay between when CustomResourceDefinitions";
/// A Pod's token volume gets a random name in each dry run, and this one in its place.
const TOKEN_VOLUME: &str = "kube-api-access-bbbbb";
const TOKEN_VOLUME_STEM: &str = "kube-api-access-";

/// What the first so many policies make of the object, or the refusal that they end in.
type State = Result<Value, Reply>;

pub async fn trace(inquiry: &Inquiry<'_>) -> Result<Vec<Ruling>, Error> {
    let has_object = !matches!(
        inquiry.question.action.verb,
        Verb::Delete | Verb::DeleteCollection | Verb::Connect
    );
    if inquiry.mutating.is_empty() || !has_object {
        return Ok(Vec::new());
    }
    // This comes first, since it also waits until the real request can be sent.
    let mut last = look(inquiry, &inquiry.mutating).await?;
    // The request may end before any policy, as one with an unknown field does.
    let Ok(mut object) = look(inquiry, &[]).await? else {
        return Ok(Vec::new());
    };
    let (mut policies, mut done) = (inquiry.mutating.clone(), 0);
    let mut rulings = Vec::new();
    while last.as_ref().ok() != Some(&object) && done < policies.len() {
        let (index, state) = next_difference(inquiry, &policies, done, &object, &last).await?;
        let name = policies[index].name();
        match state {
            Ok(after) => {
                let before = std::mem::replace(&mut object, after.clone());
                rulings.push(ruling(
                    name,
                    Effect::Changed {
                        before,
                        after,
                        lost: Vec::new(),
                    },
                ));
                done = index + 1;
            }
            Err(refusal) => {
                rulings.push(breakage(inquiry, name, refusal));
                policies.remove(index);
                done = index;
                last = look(inquiry, &policies).await?;
            }
        }
    }
    Ok(rulings)
}

/// The index of the next policy after the `done` ones that changes `object`, and the new state.
/// The stride doubles, so a run of policies that change nothing costs few requests.
async fn next_difference(
    inquiry: &Inquiry<'_>,
    policies: &[&BoundPolicy],
    done: usize,
    object: &Value,
    last: &State,
) -> Result<(usize, State), Error> {
    let (mut same, mut differing, mut state) = (done, policies.len(), last.clone());
    let mut stride = 1;
    while same + 1 < differing {
        let count = (same + stride).min(same.midpoint(differing));
        match look(inquiry, &policies[..count]).await? {
            Ok(seen) if seen == *object => (same, stride) = (count, stride * 2),
            seen => (differing, state) = (count, seen),
        }
    }
    Ok((same, state))
}

async fn look(inquiry: &Inquiry<'_>, policies: &[&BoundPolicy]) -> Result<State, Error> {
    let observer = observer_name(&inquiry.environment.markers);
    // A twin reports the errors that its original would ignore.
    let names = policies
        .iter()
        .map(|bound| bound.twin.as_deref().unwrap_or(bound.name()));
    let picking = scope::picking(names.chain([observer.as_str()]));
    let mut wait = Wait::until("mutating policies to read a CRD's schema");
    loop {
        let (reply, sightings) = inquiry.ask(picking.clone(), &[]).await?;
        if reply.code == 503 && reply.message().contains(SCHEMA_UNKNOWN) {
            wait.pause().await?;
            continue;
        }
        // A policy may break only in the second round, after the observer's first call.
        let has_broken = is_mutating_refusal(reply.message());
        let seen = sightings
            .into_iter()
            .rfind(|sighting| sighting.name == observer);
        return Ok(match seen {
            Some(sighting) if !has_broken => Ok(steady(sighting.object)),
            _ => Err(reply),
        });
    }
}

/// The object without what differs from one dry run to the next.
fn steady(mut object: Value) -> Value {
    object::strip_server_metadata(&mut object);
    rewrite_texts(&mut object, &|text, _| {
        let is_token_volume =
            text.starts_with(TOKEN_VOLUME_STEM) && text.len() == TOKEN_VOLUME.len();
        is_token_volume.then(|| TOKEN_VOLUME.to_owned())
    });
    object
}

/// The API server does not always name the policy whose mutation it could not apply.
fn breakage(inquiry: &Inquiry<'_>, policy: &str, mut refusal: Reply) -> Ruling {
    let named = inquiry
        .set
        .read_refusal(refusal.code, &mut refusal.body)
        .into_iter()
        .next();
    named.unwrap_or_else(|| {
        ruling(
            policy,
            Effect::Broke {
                detail: refusal.message().to_owned(),
            },
        )
    })
}

fn ruling(policy: &str, effect: Effect) -> Ruling {
    Ruling {
        policy: policy.to_owned(),
        binding: String::new(),
        validation: None,
        effect,
    }
}
