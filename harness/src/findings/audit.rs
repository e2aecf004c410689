//! Looks for the classic webhook bugs, by varying the scenarios' own requests.
//!
//! Each scenario is played once. Before each step, the checks send their variations as dry runs, so that they meet
//! the state that the step was written for.

mod certificate;
mod deletion;
mod explanation;
mod lockout;
mod mutation;
mod parents;
mod scale;
mod side_effects;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

pub(crate) use self::explanation::{explanation, obstacle};
use crate::{
    config::{Check, serde_name},
    environment::{Environment, Error},
    finding::{self, Finding, breakage, continued, expecting, skip_if_invalid},
    object::Fields,
    runner::{self, Session},
    scenario::{Action, Expect, Outcome, Scenario, Step, Verb},
    transcript::{Record, Verdict},
};

pub(crate) const CHECKS: [Check; 11] = [
    Check::Protocol,
    Check::Idempotence,
    Check::UnknownFields,
    Check::MissingParent,
    Check::GenerateName,
    Check::Delete,
    Check::Finalizer,
    Check::DryRun,
    Check::ScaleBypass,
    Check::CertReload,
    Check::SelfLockout,
];
/// Scenarios are alike, so a variation that has passed on this many objects of a kind is not tried on more.
const TRIES_EACH: usize = 3;

/// What the checks have tried and found.
#[derive(Default)]
pub(crate) struct Audit {
    pub tried: BTreeMap<Check, usize>,
    pub findings: BTreeMap<(Check, String), Finding>,
    /// Scenarios that did not play to their end, so that their later steps were not varied.
    pub incomplete: Vec<String>,
    /// How many of each reproducer's last steps are essential.
    essential: HashMap<(Check, String), usize>,
    variations: HashMap<String, usize>,
    suspects: Vec<side_effects::Suspect>,
}

/// A step of a scenario, just before it is played.
struct Probe<'a> {
    audit: &'a mut Audit,
    session: &'a mut Session,
    scenario: &'a Scenario,
    index: usize,
}

impl Audit {
    pub async fn run(
        environment: &Arc<Environment>,
        scenarios: &[Scenario],
        mut progress: impl FnMut(usize),
    ) -> Result<Self, Error> {
        let mut audit = Self::default();
        for (done, scenario) in scenarios.iter().enumerate() {
            let scenario = with_givens_as_steps(scenario);
            runner::in_turn(environment, &scenario, async |session| {
                audit.play(session, &scenario).await
            })
            .await?;
            progress(done + 1);
        }
        side_effects::confirm(&mut audit, environment).await?;
        for (key, finding) in &mut audit.findings {
            if let Some(scenario) = finding.reproducer.take() {
                finding.reproducer =
                    finding::minimise(environment, scenario, audit.essential[key]).await?;
            }
        }
        lockout::check(&mut audit, environment).await?;
        certificate::check(&mut audit, environment).await?;
        Ok(audit)
    }

    async fn play(&mut self, session: &mut Session, scenario: &Scenario) -> Result<(), Error> {
        session.environment.revive().await?;
        let mut is_on_course = finding::set_up(session, scenario, 0).await?;
        for (index, step) in scenario.steps.iter().enumerate() {
            if !is_on_course {
                break;
            }
            let mut probe = Probe {
                audit: self,
                session,
                scenario,
                index,
            };
            let is_varied =
                step.action.verb != Verb::Get && step.action.fault.is_none() && !step.action.bypass;
            if is_varied {
                probe.before(step).await?;
            }
            let played = skip_if_invalid(runner::play_step(probe.session, step).await)?;
            is_on_course = matches!(played, Some((_, None)));
            if let Some((record, None)) = played.filter(|_| is_varied && !step.action.dry_run) {
                probe.index += 1;
                probe.after(step, &record).await?;
            }
        }
        if !is_on_course {
            self.incomplete.push(scenario.id.clone());
        }
        Ok(())
    }

    fn count(&mut self, check: Check) {
        *self.tried.entry(check).or_default() += 1;
    }

    /// Keeps the first finding of each check for each culprit, though a fault outranks advice.
    fn report(
        &mut self,
        check: Check,
        culprit: &str,
        evidence: String,
        is_advice: bool,
    ) -> Option<&mut Finding> {
        let key = (check, culprit.to_owned());
        if self
            .findings
            .get(&key)
            .is_some_and(|known| is_advice || !known.is_advice)
        {
            return None;
        }
        let (name, culprit) = (serde_name(check), culprit.to_owned());
        let finding = Finding {
            name,
            culprit,
            explanation: explanation(check, is_advice),
            evidence,
            is_advice,
            reproducer: None,
        };
        Some(self.findings.entry(key).insert_entry(finding).into_mut())
    }

    fn report_with(
        &mut self,
        check: Check,
        culprit: &str,
        evidence: String,
        reproducer: Scenario,
        essential: usize,
    ) {
        if let Some(finding) = self.report(check, culprit, evidence, false) {
            finding.reproducer = Some(reproducer);
            self.essential
                .insert((check, culprit.to_owned()), essential);
        }
    }
}

/// Givens are requests too. The last ones, up to one that only `given` can express, are varied like steps.
fn with_givens_as_steps(scenario: &Scenario) -> Scenario {
    let is_special = |given: &Step| {
        given.action.bypass
            || given
                .action
                .object()
                .is_some_and(|object| object.get("status").is_some() || object.is_namespace())
    };
    let (given, plain) = scenario.given.split_at(
        scenario
            .given
            .iter()
            .rposition(is_special)
            .map_or(0, |last| last + 1),
    );
    Scenario {
        given: given.to_vec(),
        steps: [plain, &scenario.steps].concat(),
        ..scenario.clone()
    }
}

impl Probe<'_> {
    async fn before(&mut self, step: &Step) -> Result<(), Error> {
        let action = &step.action;
        self.session.environment.tap.take_writes();
        let Some(record) = self.dry_run(action).await? else {
            return Ok(());
        };
        side_effects::observe(self, action, &record);
        self.protocol(action, &record);
        if record.outcome == Outcome::Failed {
            // Every variation would break for the same reason.
            return Ok(());
        }
        mutation::idempotence(self, action, &record).await;
        mutation::unknown_fields(self, action, &record).await?;
        if action.verb == Verb::Create && action.subresource.is_none() {
            if record.has_calls() && record.outcome == Outcome::Allowed {
                parents::check(self, action, &record).await?;
                mutation::generate_name(self, action).await?;
            } else if record.outcome == Outcome::Denied {
                deletion::finalizer(self, action, &record).await?;
            }
        }
        Ok(())
    }

    async fn after(&mut self, step: &Step, record: &Record) -> Result<(), Error> {
        let is_stored = matches!(step.action.verb, Verb::Create | Verb::Apply)
            && step.action.subresource.is_none();
        if let Some(stored) = record.object.as_ref().filter(|_| is_stored) {
            deletion::delete(self, &step.action, stored).await?;
            scale::check(self, &step.action, stored).await?;
        }
        Ok(())
    }

    fn protocol(&mut self, action: &Action, record: &Record) {
        for call in record.calls() {
            self.audit.count(Check::Protocol);
            if call.response["response"]["patch"].is_array() {
                self.audit.report(
                    Check::Protocol,
                    &call.hook,
                    format!("Seen in {}.", self.title(record)),
                    true,
                );
            }
        }
        if let Some((call, _)) = breakage(record) {
            let is_delete = call.operation() == "DELETE"
                && !matches!(call.verdict, Verdict::Broke { protocol: true, .. });
            let check = if is_delete {
                Check::Delete
            } else {
                Check::Protocol
            };
            self.audit.count(check);
            self.report_break(check, "", action, record);
        }
    }

    /// None for a request that cannot be made. A webhook that it kills is started again.
    async fn dry_run(&mut self, action: &Action) -> Result<Option<Record>, Error> {
        let record = skip_if_invalid(
            self.session
                .perform(
                    &Action {
                        dry_run: true,
                        ..action.clone()
                    },
                    None,
                )
                .await,
        )?;
        if record
            .as_ref()
            .is_some_and(|record| record.outcome == Outcome::Failed)
        {
            self.session.environment.revive().await?;
        }
        Ok(record)
    }

    /// Whether the API server would take it if there were no hooks.
    async fn is_valid(&mut self, action: &Action) -> Result<bool, Error> {
        Ok(self
            .dry_run(&Action {
                bypass: true,
                ..action.clone()
            })
            .await?
            .is_some_and(|record| record.outcome == Outcome::Allowed))
    }

    /// Whether this variation still deserves a try, which this counts.
    fn is_due(&mut self, variation: String) -> bool {
        let tries = self.audit.variations.entry(variation).or_default();
        *tries += 1;
        *tries <= TRIES_EACH
    }

    fn title(&self, record: &Record) -> String {
        let title = Record {
            verb: record.verb,
            subject: record.subject.clone(),
            ..Record::default()
        };
        let title = self.session.redactor.title(&title);
        self.session
            .redactor
            .text(&format!("`{title}` of {}", self.scenario.id))
    }

    /// Reports a finding that the scenario so far, followed by `steps`, should reproduce.
    fn report(&mut self, check: Check, culprit: &str, evidence: &str, steps: Vec<Step>) {
        let (essential, evidence) = (steps.len(), self.session.redactor.text(evidence));
        self.audit.report_with(
            check,
            culprit,
            evidence,
            continued(self.scenario, self.index, steps),
            essential,
        );
    }

    /// Reports the record's broken call, if it has one.
    fn report_break(
        &mut self,
        check: Check,
        variation: &str,
        action: &Action,
        record: &Record,
    ) -> bool {
        let Some((call, cause)) = breakage(record) else {
            return false;
        };
        let evidence = format!("In {}{variation}, {cause}.", self.title(record));
        self.report(
            check,
            &call.hook,
            &evidence,
            vec![expecting(
                Action {
                    dry_run: false,
                    ..action.clone()
                },
                Expect::default(),
            )],
        );
        true
    }
}
