//! Goes through a scenario's steps, and holds each against its expectation.

use std::time::{Duration, Instant};

use super::{Session, StepError, proof, session::StepLogs};
use crate::{
    environment::{Error, status_patch},
    host::runtime::Poll,
    k8s::object::Fields,
    project::{
        config::serde_name,
        scenario::{Action, Expect, Outcome, Patch, Scenario, Step, Subject, Verb},
        source::Problem,
    },
    transcript::{Record, Redacted, render},
};

/// How long `settle` waits for a webhook's cache.
const SETTLE_TIME: Duration = Duration::from_secs(10);

/// A step's record, and how it is not as expected.
pub(crate) type Played = (Record, Option<String>);

/// One play of a scenario, up to the first step that was not as expected.
#[derive(Debug, Default)]
pub(crate) struct Run {
    /// The steps' records, redacted. A `given` is among them only if it failed.
    pub records: Vec<Redacted>,
    /// The text for its snapshot. It is empty if the play failed.
    pub transcript: String,
    pub failure: Option<Problem>,
    /// Why the first request that failed did so, in words that other scenarios may share.
    pub reason: Option<String>,
    pub duration: Duration,
}

/// How one request was not as expected.
struct Miss {
    /// Which request it was, the reason, and what may explain it.
    text: String,
    reason: String,
}

/// The list of a scenario that a step stands in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Given,
    Steps,
}

impl Part {
    /// What a failure calls an item of the list.
    fn noun(self) -> &'static str {
        match self {
            Self::Given => "given",
            Self::Steps => "step",
        }
    }
}

/// Plays a scenario in a session, and stops at the first step that is not as expected.
pub(crate) async fn play(session: &mut Session, scenario: &Scenario) -> Result<Run, Error> {
    let start = Instant::now();
    let mut records = Vec::new();
    let mut failure = play_part(session, Part::Given, &scenario.given, &mut records).await?;
    if failure.is_none() {
        failure = play_part(session, Part::Steps, &scenario.steps, &mut records).await?;
    }
    // Redaction comes last, since a later step may show that an earlier one's value is secret.
    let records: Vec<_> = records
        .iter()
        .map(|record| session.redactor.redact(record))
        .collect();
    let transcript = match failure {
        None => transcript(&scenario.steps, &records),
        Some(_) => String::new(),
    };
    let (failure, reason) = failure.unzip();
    Ok(Run {
        transcript,
        records,
        failure,
        reason,
        duration: start.elapsed(),
    })
}

/// The text of the steps that go into the snapshot. Each step has one record.
fn transcript(steps: &[Step], records: &[Redacted]) -> String {
    let shown = steps
        .iter()
        .zip(records)
        .filter(|(step, _)| !step.skips_snapshot);
    let texts: Vec<_> = shown
        .map(|(_, record)| render(std::slice::from_ref(record)))
        .collect();
    texts.join("\n\n")
}

/// Adds the steps' records to `records`, and gives the failure of the first written step that
/// has one, with its reason. All objects of that step are sent, and each that fails is named.
async fn play_part(
    session: &mut Session,
    part: Part,
    steps: &[Step],
    records: &mut Vec<Record>,
) -> Result<Option<(Problem, String)>, Error> {
    let written_steps = steps.chunk_by(|_, next| next.is_further_object);
    for (number, requests) in (1..).zip(written_steps) {
        let mut failures = Vec::new();
        let mut first_reason = None;
        let mut has_last_failed = false;
        for step in requests {
            // A workload that was refused has no Pod.
            if has_last_failed && matches!(step.action.subject, Subject::WorkloadPod) {
                continue;
            }
            let failure = play_request(session, part, step, records).await?;
            has_last_failed = failure.is_some();
            if let Some(Miss { text, reason }) = failure {
                failures.push(format!("{} {number} {text}", part.noun()));
                first_reason.get_or_insert(reason);
            }
        }
        if let Some(reason) = first_reason {
            let message = session.redactor.text(&failures.join("\n"));
            let problem = requests[0].place.problem(message);
            return Ok(Some((problem, session.redactor.text(&reason))));
        }
    }
    Ok(None)
}

/// Adds one request's record to `records`. If it is not as expected, says which it is and why.
async fn play_request(
    session: &mut Session,
    part: Part,
    step: &Step,
    records: &mut Vec<Record>,
) -> Result<Option<Miss>, Error> {
    let logs = StepLogs::begin(&session.environment);
    let played = match part {
        Part::Given => give(session, step).await,
        Part::Steps => play_step(session, step).await,
    };
    let (title, reason, lines) = match played {
        Ok((_, None)) if part == Part::Given => return Ok(None),
        Ok((record, None)) => {
            records.push(record);
            return Ok(None);
        }
        Ok((record, Some(unmet))) => {
            let reason = breakage(&record).unwrap_or_else(|| unmet.clone());
            let mut lines = vec![unmet];
            lines.extend(session.diagnosis(&record));
            // The diagnosis of a broken call has the end of its server's log already.
            if record.outcome != Outcome::Failed {
                lines.extend(logs.excerpts(&session.environment, &session.namespace));
            }
            let title = session.redactor.title(&record);
            records.push(record);
            (title, reason, lines)
        }
        Err(StepError::Mistake(mistake)) => {
            (serde_name(step.action.verb), mistake.clone(), vec![mistake])
        }
        Err(StepError::Environment(error)) => return Err(error),
    };
    let origin = match &step.object_place {
        Some(place) => format!(", from {place}"),
        None => String::new(),
    };
    Ok(Some(Miss {
        text: format!("({title}{origin}): {}", lines.join("\n")),
        reason,
    }))
}

/// Names the hook or policy that made a request fail. That is one cause, whatever the step
/// expected and whichever object the API server's message names.
fn breakage(record: &Record) -> Option<String> {
    if record.outcome != Outcome::Failed {
        return None;
    }
    let broken = record.objectors().find(|decision| decision.is_broken())?;
    Some(format!("{} broke: {}", broken.by(), broken.breakage()?))
}

/// Takes one step.
pub(crate) async fn play_step(session: &mut Session, step: &Step) -> Result<Played, StepError> {
    let mut expect = session.fill_expectation(&step.expect)?;
    if step.settle {
        settle(session, &step.action, &mut expect).await?;
    }
    let record = session.perform(&step.action, step.name.as_deref()).await?;
    session.add_schema(&mut expect, &record).await?;
    let unmet = proof::unmet(&step.action, &record, &expect, &session.redactor);
    Ok((record, unmet))
}

/// Dry-runs an action until it is as expected or the time is up. The real request then decides.
async fn settle(
    session: &mut Session,
    action: &Action,
    expect: &mut Expect,
) -> Result<(), StepError> {
    let rehearsal = Action {
        dry_run: action.verb.is_write(),
        ..action.clone()
    };
    let poll = Poll::within(SETTLE_TIME);
    loop {
        let record = session.perform(&rehearsal, None).await?;
        session.add_schema(expect, &record).await?;
        let is_met = proof::unmet(action, &record, expect, &session.redactor).is_none();
        if is_met || !poll.again().await {
            return Ok(());
        }
    }
}

/// Creates an object of `given`, and stores its status.
async fn give(session: &mut Session, step: &Step) -> Result<Played, StepError> {
    let mut record = session.perform(&step.action, None).await?;
    let Some(written) = step.action.object() else {
        return Ok((record, None));
    };
    // A fixture often brings along a namespace that the manifests have too.
    if record.code == 409 && written.is_namespace() {
        return Ok((record, None));
    }
    if record.outcome == Outcome::Allowed
        && let Some(stored) = &record.object
        && let Some(write_status) = status_action(session, &step.action, stored.name())?
    {
        record = session.perform(&write_status, None).await?;
    }
    let unmet = record.unmet(&step.expect, &session.redactor);
    Ok((record, unmet))
}

/// The request that stores the `status` of an object that `create` made, since a create drops it.
fn status_action(
    session: &Session,
    create: &Action,
    stored_name: &str,
) -> Result<Option<Action>, StepError> {
    let Some(written) = create.object() else {
        return Ok(None);
    };
    let located = session.locate(create)?;
    let Some(patch) = status_patch(&located.resource, written) else {
        return Ok(None);
    };
    let subject = Subject::Named {
        kind: located.resource.full_name(),
        name: stored_name.to_owned(),
    };
    Ok(Some(Action {
        patch: Some(Patch::Merge(patch)),
        subresource: Some("status".into()),
        namespace: Some(located.namespace),
        api_version: Some(located.resource.api_version()),
        bypass: create.bypass,
        ..Action::on(Verb::Patch, subject)
    }))
}
