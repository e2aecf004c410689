//! Sends generated objects through the hooks, as dry runs, and shrinks each distinct failure to a scenario.
//!
//! Cases come in batches. A batch has one kind, and the namespace and `given` of one scenario that uses the kind, so
//! that hooks which look things up get past their first check. Each case's object follows from the seed alone.

mod generator;
mod target;
mod values;

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use self::generator::Generator;
pub(crate) use self::target::Target;
use crate::{
    environment::{Environment, Error},
    findings::{
        edit::generalised,
        finding::{Explanation, Finding, Severity},
        probe::unless_impossible as skip_if_invalid,
        reproducer::Reproducer,
        second_pass::{NOT_IDEMPOTENT, SecondChange, second_pass},
        shrink::minimise,
        steps::expecting,
    },
    runner::{self, Session},
    scenario::{Action, Expect, Outcome, Scenario, Step, Subject, Verb},
    transcript::{Call, Record, Verdict},
};

const BATCH: usize = 500;
/// Objects that a batch stores first, to update and delete.
const STORED: usize = 8;
const CONCURRENT_CASES: usize = 16;
/// When a webhook dies, the calls beside the culprit break too, so several with one symptom are kept.
const CANDIDATES_EACH: usize = 2 * CONCURRENT_CASES;

const BROKEN: Explanation = Explanation {
    consequence: "A valid object makes the hook's call fail, so the request fails, or with \
                  failurePolicy Ignore goes through unchecked.",
    fix: "Handle this input, and answer with a verdict.",
};
const PROTOCOL: Explanation = Explanation {
    consequence: "A valid object gets an answer that the API server cannot use, so the request \
                  fails.",
    fix: "Patch only paths that exist in this object, and answer as the protocol demands.",
};
const MADE_INVALID: Explanation = Explanation {
    consequence: "The hook's change turns a valid object into one that the API server refuses, \
                  with an error about fields that the user never wrote.",
    fix: "Check what you copy, or refuse with your own message.",
};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub cases: usize,
    pub allowed: usize,
    pub changed: usize,
    pub denied: usize,
    pub invalid: usize,
    pub failed: usize,
}

pub(crate) struct Fuzzer {
    pub targets: Vec<Target>,
    pub tallies: Vec<Tally>,
    /// With the index of the target.
    pub findings: Vec<(usize, Finding)>,
    seed: u64,
}

/// What makes two failures the same: the kind of failure, the hook, and the cause.
type Symptom = (&'static str, String, String);

struct Failure {
    symptom: Symptom,
    explanation: Explanation,
    step: Step,
}

impl Fuzzer {
    pub fn new(targets: Vec<Target>, seed: u64) -> Self {
        Self {
            tallies: vec![Tally::default(); targets.len()],
            targets,
            findings: Vec::new(),
            seed,
        }
    }

    pub fn total(&self) -> Tally {
        self.tallies.iter().fold(Tally::default(), |a, b| Tally {
            cases: a.cases + b.cases,
            allowed: a.allowed + b.allowed,
            changed: a.changed + b.changed,
            denied: a.denied + b.denied,
            invalid: a.invalid + b.invalid,
            failed: a.failed + b.failed,
        })
    }

    pub async fn run(
        &mut self,
        environment: &Arc<Environment>,
        cases: usize,
        mut progress: impl FnMut(&Self),
    ) -> Result<(), Error> {
        // Every kind gets a share of even a short run.
        let size = BATCH.min(cases.div_ceil(self.targets.len()));
        for (batch, first) in (0..cases).step_by(size).enumerate() {
            let index = batch % self.targets.len();
            let mut random = fastrand::Rng::with_seed(
                self.seed ^ (batch as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15),
            );
            let context = self.targets[index].context(&mut random);
            let work = async |session: &mut Session| {
                self.batch(session, index, &context, size.min(cases - first), random)
                    .await
            };
            let failures = runner::in_turn(environment, &context, work).await?;
            self.shrink(environment, index, failures).await?;
            progress(self);
        }
        Ok(())
    }

    async fn batch(
        &mut self,
        session: &mut Session,
        index: usize,
        context: &Scenario,
        size: usize,
        random: fastrand::Rng,
    ) -> Result<Vec<(Failure, Scenario)>, Error> {
        session.environment.revive().await?;
        set_up(session, context, 0).await?;
        let target = &self.targets[index];
        let mut generator = Generator::new(target, random);
        let mut stored = Vec::new();
        for number in 0..if target.verbs == [Verb::Create] {
            0
        } else {
            STORED
        } {
            let store = Action {
                bypass: true,
                ..Action::on(Verb::Create, Subject::Object(generator.stored(number)))
            };
            let record = skip_if_invalid(session.perform(&store, None).await)?;
            stored.extend(
                record
                    .and_then(|record| record.object)
                    .map(|current| (store, current)),
            );
        }
        // A Pod's first create needs its account, which only `perform` makes.
        let first = Action {
            dry_run: true,
            bypass: true,
            ..Action::on(Verb::Create, Subject::Object(generator.stored(STORED)))
        };
        skip_if_invalid(session.perform(&first, None).await)?;

        let session = &*session;
        let cases = std::iter::repeat_with(|| generator.case(&stored))
            .take(size)
            .map(async |(action, stored)| {
                let current = stored.map(|(_, current): &(Action, Value)| current.clone());
                let Some(record) =
                    skip_if_invalid(session.rehearse(&action, current.clone()).await)?
                else {
                    return Ok::<_, Error>(None);
                };
                let failure = examine(session, action, current, &record)
                    .await?
                    .map(|failure| {
                        let mut scenario = continued(context, 0, []);
                        scenario.given.extend(stored.map(|(store, _)| Step {
                            action: store.clone(),
                            ..Step::default()
                        }));
                        (failure, scenario)
                    });
                Ok(Some((record, failure)))
            });
        let mut results = stream::iter(cases).buffered(CONCURRENT_CASES);
        let (tally, mut failures) = (&mut self.tallies[index], Vec::new());
        while let Some(result) = results.try_next().await? {
            let Some((record, failure)) = result else {
                continue;
            };
            tally.cases += 1;
            *match record.outcome {
                Outcome::Allowed if record.calls().any(|call| call.patched.is_some()) => {
                    &mut tally.changed
                }
                Outcome::Allowed => &mut tally.allowed,
                Outcome::Denied => &mut tally.denied,
                Outcome::Invalid => &mut tally.invalid,
                Outcome::Failed => &mut tally.failed,
            } += 1;
            failures.extend(failure);
        }
        Ok(failures)
    }

    async fn shrink(
        &mut self,
        environment: &Arc<Environment>,
        index: usize,
        failures: Vec<(Failure, Scenario)>,
    ) -> Result<(), Error> {
        let mut tries = BTreeMap::new();
        for (
            Failure {
                symptom,
                explanation,
                step,
            },
            scenario,
        ) in failures
        {
            let tried: &mut usize = tries.entry(symptom.clone()).or_default();
            *tried += 1;
            let (name, culprit, evidence) = symptom;
            let is_same = |known: &Finding| {
                known.name == name && known.culprits[0] == culprit && known.evidence == evidence
            };
            if self.findings.iter().any(|(_, known)| is_same(known)) || *tried > CANDIDATES_EACH {
                continue;
            }
            let reproducer = Reproducer::new(scenario, vec![step]);
            let Some(reproducer) = minimise(environment, reproducer).await? else {
                continue;
            };
            self.findings.push((
                index,
                Finding {
                    name: name.to_owned(),
                    culprits: vec![culprit],
                    seen_at: None,
                    explanation,
                    evidence,
                    severity: Severity::Fault,
                    reproducer: Some(reproducer),
                },
            ));
        }
        Ok(())
    }
}

async fn examine(
    session: &Session,
    action: Action,
    current: Option<Value>,
    record: &Record,
) -> Result<Option<Failure>, Error> {
    let kind = &record.subject.kind;
    let mutator = record.calls().rfind(|call| call.patched.is_some());
    let suspicion = match (
        breakage(record).map(|(call, _)| (call, &call.verdict)),
        mutator,
    ) {
        (
            Some((
                call,
                Verdict::Broke {
                    cause, protocol, ..
                },
            )),
            _,
        ) => {
            let (name, explanation) = if *protocol {
                ("protocol", PROTOCOL)
            } else {
                ("broken-call", BROKEN)
            };
            Some((
                (name, call.hook.clone(), format!("For a {kind}, {cause}.")),
                explanation,
            ))
        }
        (None, Some(call))
            if matches!(record.outcome, Outcome::Invalid | Outcome::Failed)
                && !record.is_unrelated_refusal() =>
        {
            let fields = record
                .refused_fields()
                .first()
                .map_or("the result", |field| {
                    field.split('[').next().unwrap_or(field)
                });
            Some((
                (
                    "made-invalid",
                    call.hook.clone(),
                    format!("For a {kind}, the API server refuses {fields}."),
                ),
                MADE_INVALID,
            ))
        }
        _ => None,
    };
    if let Some((symptom, explanation)) = suspicion {
        // Mutating hooks run before the schema is checked, so only a valid object counts against them.
        let unhooked = skip_if_invalid(
            session
                .rehearse(
                    &Action {
                        bypass: true,
                        ..action.clone()
                    },
                    current,
                )
                .await,
        )?;
        let is_valid = unhooked.is_some_and(|record| record.outcome == Outcome::Allowed);
        return Ok(is_valid.then(|| Failure {
            symptom,
            explanation,
            step: expecting(action, Expect::default()),
        }));
    }
    if record.outcome != Outcome::Allowed {
        return Ok(None);
    }
    for (mutator, _) in record.mutations() {
        if let Some(SecondChange { pointer, step }) = second_pass(session, &action, mutator).await?
        {
            let evidence = format!(
                "For a {kind}, a second pass changes {}.",
                generalised(&pointer)
            );
            return Ok(Some(Failure {
                symptom: ("idempotence", mutator.by().to_owned(), evidence),
                explanation: NOT_IDEMPOTENT,
                step,
            }));
        }
    }
    Ok(None)
}

/// A scenario's `given` and first `count` steps, and then `steps`.
fn continued(scenario: &Scenario, count: usize, steps: impl IntoIterator<Item = Step>) -> Scenario {
    Scenario {
        steps: scenario.steps[..count]
            .iter()
            .cloned()
            .chain(steps)
            .collect(),
        ..scenario.clone()
    }
}

/// The first call that broke without being asked to, and why.
fn breakage(record: &Record) -> Option<(&Call, String)> {
    record
        .calls()
        .filter(|call| !call.injected)
        .find_map(|call| match &call.verdict {
            Verdict::Broke { cause, detail, .. } if detail.is_empty() => {
                Some((call, cause.clone()))
            }
            Verdict::Broke { cause, detail, .. } => Some((call, format!("{cause} ({detail})"))),
            _ => None,
        })
}

/// Plays the steps, and says whether each was as expected.
async fn set_up(session: &mut Session, scenario: &Scenario, count: usize) -> Result<bool, Error> {
    Ok(runner::play(session, &continued(scenario, count, []))
        .await?
        .failure
        .is_none())
}
