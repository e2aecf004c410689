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
    audit,
    config::Check,
    environment::{Environment, Error},
    finding::{
        self, Finding, breakage, continued, expecting, second_pass, set_up, skip_if_invalid,
        step_expecting_unchanged,
    },
    object::Fields,
    runner::{self, Session},
    scenario::{Action, Expect, Outcome, Scenario, Step, Subject, Verb},
    transcript::{Record, Verdict},
};

const BATCH: usize = 500;
/// Objects that a batch stores first, to update and delete.
const STORED: usize = 8;
const CONCURRENT_CASES: usize = 16;
/// When a webhook dies, the calls beside the culprit break too, so several with one symptom are kept.
const CANDIDATES_EACH: usize = 2 * CONCURRENT_CASES;

const BROKEN: &str = "A valid object makes the hook's call fail, so the request fails, or with failurePolicy Ignore goes \
                      through unchecked. Handle this input, and answer with a verdict.";
const PROTOCOL: &str = "A valid object gets an answer that the API server cannot use, so the request fails. Patch only \
                        paths that exist in this object, and answer as the protocol demands.";
const MADE_INVALID: &str = "The hook's change turns a valid object into one that the API server refuses, with an error \
                            about fields that the user never wrote. Check what you copy, or refuse with your own message.";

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
    explanation: &'static str,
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
                        let mut scenario = continued(context, 0, [failure.step.clone()]);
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
                ..
            },
            scenario,
        ) in failures
        {
            let tried: &mut usize = tries.entry(symptom.clone()).or_default();
            *tried += 1;
            let (name, culprit, evidence) = symptom;
            let is_same = |known: &Finding| {
                known.name == name && known.culprit == culprit && known.evidence == evidence
            };
            if self.findings.iter().any(|(_, known)| is_same(known)) || *tried > CANDIDATES_EACH {
                continue;
            }
            let Some(reproducer) = finding::minimise(environment, scenario, 1).await? else {
                continue;
            };
            self.findings.push((
                index,
                Finding {
                    name: name.to_owned(),
                    culprit,
                    explanation,
                    evidence,
                    is_advice: false,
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
    for call in record
        .calls()
        .filter(|_| record.outcome == Outcome::Allowed)
    {
        if let Some((again, pointer)) = second_pass(session, call).await {
            let general: Vec<_> = pointer
                .split('/')
                .map(|key| {
                    if key.parse::<usize>().is_ok() {
                        "*"
                    } else {
                        key
                    }
                })
                .collect();
            let evidence = format!(
                "For a {}, a second pass changes {}.",
                again.object().kind(),
                general.join("/")
            );
            let step = step_expecting_unchanged(session, &action, &again, &pointer);
            return Ok(Some(Failure {
                symptom: ("idempotence", call.hook.clone(), evidence),
                explanation: audit::explanation(Check::Idempotence, false),
                step,
            }));
        }
    }
    Ok(None)
}
