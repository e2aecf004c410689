//! One check at work in one session: it sends variations, and reports what it sees.

use super::{
    check::Description,
    ledger::Ledger,
    sample::{Origin, Sample},
    sighting::{Grouping, Sighting},
};
use crate::{
    environment::Error,
    findings::{
        installed,
        probe::Probe,
        steps::{allowed, as_dry_run, past_hooks},
        trouble::{Nature, Trouble, UNESCAPED_SLASH, gist},
    },
    k8s::registration::Phase,
    project::scenario::{Action, Outcome, Step, Verb},
    transcript::Record,
};

/// Evidence quotes hooks' messages, some of which hold a whole object.
const LONGEST_EVIDENCE: usize = 600;

pub(super) struct Trial<'a, 'session> {
    pub probe: &'a mut Probe<'session>,
    ledger: &'a mut Ledger,
    check: &'static Description,
    origin: &'a Origin,
    /// What the check has stored, changed and deleted here. Its reproducers do the same first.
    lead_up: Vec<Step>,
}

/// A request that differs from a scenario's in one respect.
pub(super) struct Variation {
    pub action: Action,
    /// How it differs, as it would follow the request's title: "with /spec/tags absent".
    pub difference: String,
    /// A request that is allowed and nearly the same. It keeps shrinking from making the object
    /// into one that a mended hook would deny.
    pub control: Option<Action>,
}

impl<'a, 'session> Trial<'a, 'session> {
    pub fn new(
        probe: &'a mut Probe<'session>,
        ledger: &'a mut Ledger,
        check: &'static Description,
        origin: &'a Origin,
    ) -> Self {
        Self {
            probe,
            ledger,
            check,
            origin,
            lead_up: Vec::new(),
        }
    }

    /// How evidence names the scenario's request.
    pub fn title(&self) -> &'a str {
        &self.origin.title
    }

    /// Whether this variation has been asked for fewer than `most` times before.
    pub fn is_due(&mut self, variation: String, most: usize) -> bool {
        self.ledger.is_due(self.check, variation, most)
    }

    /// See [`Ledger::reaches_new_code`].
    pub fn reaches_new_code(&mut self, sample: &Sample) -> bool {
        self.ledger.reaches_new_code(self.check, sample)
    }

    /// See [`Ledger::is_novel`].
    pub fn is_novel(&mut self, sample: &Sample) -> bool {
        self.ledger.is_novel(self.check, sample)
    }

    /// Notes that the check has put its question to a hook or a policy. Else it is skipped.
    pub fn count(&mut self) {
        self.ledger.count(self.check);
    }

    /// Whether the check of this name has already found a fault in this hook or policy.
    pub fn has_blamed(&self, check: &str, culprit: &str) -> bool {
        self.ledger.accusers(culprit).contains(&check)
    }

    /// Sends a request for real. If it is allowed, it is a part of the experiment.
    pub async fn attempt(&mut self, action: &Action) -> Result<Option<Record>, Error> {
        let record = self.probe.send(action).await?;
        if record
            .as_ref()
            .is_some_and(|it| it.outcome == Outcome::Allowed)
        {
            self.lead_up.push(allowed(action.clone()));
        }
        Ok(record)
    }

    /// Attempts a request, and reports a malfunction. Gives the record only if it was allowed.
    pub async fn lead_up(&mut self, action: Action) -> Result<Option<Record>, Error> {
        let Some(record) = self.attempt(&action).await? else {
            return Ok(None);
        };
        if record.outcome == Outcome::Allowed {
            return Ok(Some(record));
        }
        let variation = Variation::of(action, "as the check changes it".into());
        self.report_malfunction(&variation, &record).await?;
        Ok(None)
    }

    /// Begins another experiment in the same session, which needs nothing of those before it.
    pub fn start_over(&mut self) {
        self.lead_up.clear();
    }

    /// Whether a dry run of the request is allowed.
    pub async fn is_allowed(&mut self, action: &Action) -> Result<bool, Error> {
        let record = self.probe.dry_run(action).await?;
        Ok(record.is_some_and(|record| record.outcome == Outcome::Allowed))
    }

    /// Sends a variation as a dry run, and reports it if a hook or a policy malfunctions. Gives the
    /// record only if the request was allowed or denied.
    pub async fn send(&mut self, variation: &Variation) -> Result<Option<Record>, Error> {
        let Some(record) = self.probe.dry_run(&variation.action).await? else {
            return Ok(None);
        };
        if Trouble::malfunction(&record).is_some() {
            self.report_malfunction(variation, &record).await?;
            return Ok(None);
        }
        if !matches!(record.outcome, Outcome::Allowed | Outcome::Denied) {
            return Ok(None);
        }
        if self.has_reached_admission(&variation.action, &record) {
            self.count();
        }
        Ok(Some(record))
    }

    /// A rule's match is no proof that its hook was asked, since a selector may leave it out.
    fn has_reached_admission(&self, action: &Action, record: &Record) -> bool {
        let (environment, scenario) = (self.probe.environment(), &self.origin.scenario);
        record.has_calls()
            || (self.probe.resource(action))
                .is_some_and(|kind| installed::has_policy_on(environment, scenario, &kind))
    }

    /// Reports the record's malfunction, if it has one that an invalid request cannot excuse.
    pub async fn report_malfunction(
        &mut self,
        variation: &Variation,
        record: &Record,
    ) -> Result<(), Error> {
        if let Some(trouble) = Trouble::malfunction(record)
            && (is_validator(record, &trouble.culprit) || self.is_valid(variation).await?)
        {
            self.count();
            let sighting = self.sighting_of(&trouble, variation);
            self.report(sighting);
        }
        Ok(())
    }

    /// Whether the API server, with no hooks, finds no fault in a variation but those that its
    /// control has too. An object may be valid only once a mutator has filled in its defaults.
    pub async fn is_valid(&mut self, variation: &Variation) -> Result<bool, Error> {
        let unhooked = past_hooks(variation.action.clone());
        let Some(varied) = self.probe.dry_run(&unhooked).await? else {
            return Ok(false);
        };
        let control = variation
            .control
            .clone()
            .filter(|_| !varied.causes.is_empty());
        let Some(control) = control else {
            return Ok(varied.outcome == Outcome::Allowed);
        };
        let usual = self
            .probe
            .dry_run(&past_hooks(control))
            .await?
            .unwrap_or_default();
        Ok(varied
            .causes
            .iter()
            .all(|cause| usual.causes.contains(cause)))
    }

    /// A sighting of trouble with a variation that should have been allowed.
    pub fn sighting_of(&self, trouble: &Trouble, variation: &Variation) -> Sighting {
        let request = format!("{} {}", self.title(), variation.difference);
        let evidence = format!("In {}, {}", request.trim_end(), trouble.what);
        let step = allowed(Action {
            dry_run: false,
            ..variation.action.clone()
        });
        let mut sighting = Sighting::new(&trouble.culprit, evidence)
            .shown_by(variation.control_step().into_iter().chain([step]));
        sighting.symptom = Some(self.symptom(trouble, &variation.action));
        sighting.grouping = match trouble.nature {
            // A hook that ignores the subresource fails on each in another way, for one reason.
            Nature::Broken if variation.action.subresource.is_some() => Grouping::ByCulprit,
            Nature::Broken | Nature::Unusable => Grouping::BySymptom,
            Nature::MadeInvalid | Nature::UnescapedSlash => Grouping::ByCulprit,
            Nature::Refused => Grouping::All,
        };
        if trouble.nature == Nature::UnescapedSlash {
            sighting.explanation = Some(UNESCAPED_SLASH);
        }
        sighting
    }

    /// What tells this trouble from the culprit's others.
    fn symptom(&self, trouble: &Trouble, action: &Action) -> String {
        let what = gist(&self.probe.redact(&trouble.what));
        let subresource = action.subresource.as_deref().unwrap_or_default();
        match (trouble.nature, action.verb) {
            // Such a message names the patch's path, which is as good as the line of code.
            (Nature::Unusable | Nature::UnescapedSlash, _) => what,
            // The API server's words depend on what the object had before, and the cause does not.
            (Nature::MadeInvalid, Verb::Patch) => format!("{subresource} made invalid"),
            // Many servers fail with the same words whatever the cause. Each check varies a create
            // in its own way, whereas several make the same harmless update.
            (_, Verb::Create) => format!("{} {subresource} {what}", self.check.name),
            (_, verb) => format!("{verb:?} {subresource} {what}"),
        }
    }

    /// Redacts the sighting, puts this trial's setting before its steps, and keeps it.
    pub fn report(&mut self, mut sighting: Sighting) {
        let mut evidence = self.probe.redact(&sighting.evidence);
        if evidence.len() > LONGEST_EVIDENCE {
            evidence.truncate(evidence.floor_char_boundary(LONGEST_EVIDENCE));
            evidence.push('…');
        }
        sighting.evidence = evidence;
        sighting.seen_at.clone_from(&self.origin.place);
        if let Some(reproducer) = &mut sighting.reproducer {
            reproducer.setting = self.origin.setting();
            reproducer.steps.splice(..0, self.lead_up.iter().cloned());
        }
        self.ledger.add(self.check, sighting);
    }
}

/// Whether it is a validating hook, which is shown only objects that the API server has accepted.
fn is_validator(record: &Record, name: &str) -> bool {
    let mut calls = record.calls().filter(|call| call.hook == name).peekable();
    calls.peek().is_some() && calls.all(|call| call.phase == Phase::Validating)
}

impl Variation {
    pub fn of(action: Action, difference: String) -> Self {
        Self {
            action,
            difference,
            control: None,
        }
    }

    /// The same variation, with the allowed request that it differs from.
    pub fn unlike(mut self, control: Action) -> Self {
        self.control = Some(control);
        self
    }

    /// The step that shows the control to be allowed.
    pub fn control_step(&self) -> Option<Step> {
        self.control.clone().map(as_dry_run).map(allowed)
    }
}
