//! Gets all the policies' warnings. Past a limit the API server drops some, in no fixed order, so
//! then the policies are asked in groups that are small enough.

use super::Inquiry;
use crate::{
    cluster::client::{Error, Reply},
    project::scenario::Verb,
    transcript::{
        Call, Ruling, ServerDecision,
        policies::{BoundPolicy, PolicySet, may_be_cut},
    },
};

/// Fewer warnings than this reach the limit only if each is over 500 characters long.
const FEWEST_TO_FORECAST: usize = 8;

/// Every warning that a request earns, whole, with the twins' and the marks still in.
pub struct Survey(Vec<String>);

/// Surveys a request that could not be repeated afterwards, if it might pass the limit.
pub async fn forecast(inquiry: &Inquiry<'_>) -> Result<Option<Survey>, Error> {
    let most: usize = inquiry
        .validating
        .iter()
        .map(|bound| bound.most_warnings())
        .sum();
    if is_repeatable(inquiry) || most < FEWEST_TO_FORECAST {
        return Ok(None);
    }
    survey(inquiry, vec![warners(inquiry)], &[]).await.map(Some)
}

/// A second create meets admission just as the first did, and only then finds its name taken.
fn is_repeatable(inquiry: &Inquiry<'_>) -> bool {
    let action = inquiry.question.action;
    action.dry_run || matches!(action.verb, Verb::Create | Verb::Connect)
}

fn warners<'a>(inquiry: &Inquiry<'a>) -> Vec<&'a BoundPolicy> {
    let all = inquiry.validating.iter().copied();
    all.filter(|bound| bound.most_warnings() > 0).collect()
}

/// What the policies' warnings tell, or that this cannot be known.
/// Makes the reply's warnings whole.
pub async fn read(
    inquiry: &Inquiry<'_>,
    forecast: Option<Survey>,
    reply: &mut Reply,
    calls: &[Call],
) -> Result<(Vec<Ruling>, Option<ServerDecision>), Error> {
    let warners = warners(inquiry);
    if may_be_cut(&reply.warnings) && warners.len() > 1 {
        let whole = if is_repeatable(inquiry) || !reply.is_ok() {
            Some(survey(inquiry, halves(&warners), calls).await?)
        } else {
            // The forecast was made before any hook had changed the object.
            forecast.filter(|_| calls.iter().all(|call| call.patched.is_none()))
        };
        let Some(Survey(mut whole)) = whole else {
            let mut rulings = inquiry.set.read_warnings(&mut reply.warnings);
            rulings.retain(Ruling::is_objection);
            return Ok((rulings, Some(ServerDecision::DroppedWarnings)));
        };
        whole.extend(calls.iter().flat_map(|call| call.warnings.clone()));
        for heard in &reply.warnings {
            // What is left are the API server's own warnings, each of which may have been cut.
            let is_known = whole.iter().any(|known| known.starts_with(heard));
            if !is_known && !PolicySet::is_policy_warning(heard) {
                whole.push(heard.clone());
            }
        }
        whole.sort();
        whole.dedup();
        reply.warnings = whole;
    }
    Ok((inquiry.set.read_warnings(&mut reply.warnings), None))
}

async fn survey(
    inquiry: &Inquiry<'_>,
    mut groups: Vec<Vec<&BoundPolicy>>,
    calls: &[Call],
) -> Result<Survey, Error> {
    let mut warnings = Vec::new();
    while let Some(group) = groups.pop() {
        let reply = inquiry.ask_validating(&group, calls).await?;
        if may_be_cut(&reply.warnings) && group.len() > 1 {
            groups.extend(halves(&group));
        } else {
            warnings.extend(reply.warnings);
        }
    }
    Ok(Survey(warnings))
}

fn halves<'a>(policies: &[&'a BoundPolicy]) -> Vec<Vec<&'a BoundPolicy>> {
    let (first, second) = policies.split_at(policies.len() / 2);
    vec![first.to_vec(), second.to_vec()]
}
