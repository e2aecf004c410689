//! `create-update`: creates and updates should hold an object to the same rules.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::{Denial, Sample, named},
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        edit::{merge_patch, merged},
        finding::Explanation,
        installed, pods,
        steps::{as_dry_run, denied_by, past_hooks},
        trouble::{Trouble, gist},
    },
    k8s::{object::Fields, operation::Operation},
    project::scenario::Outcome,
    transcript::{Call, Record},
};

/// How many allowed objects are tried as the starting point of an update.
const MOST_KIN: usize = 3;

const CANNOT_BE_REPAIRED: Explanation = Explanation {
    consequence: "It judges the old object too, so one that is older than a rule, and breaks it, \
                  can never be put right.",
    fix: "Validate the new object, and use the old one only to see what changed.",
};
const NOT_ASKED_ON_CREATE: Explanation = Explanation {
    consequence: "It has a rule for new objects, but is registered for updates only, so what an \
                  update may not have gets in by a create.",
    fix: "Match CREATE too.",
};

pub struct CreateUpdate;

/// A denied object, and an allowed one with the same name.
struct Pair<'a> {
    sample: &'a Sample,
    denied: Value,
    allowed: Value,
}

#[async_trait(?Send)]
impl Check for CreateUpdate {
    fn description(&self) -> &'static Description {
        &Description {
            name: "create-update",
            method: "Updates an allowed object into the content of a denied create, and reports a \
                     rule that this gets round; that is advice if the refusal itself speaks of \
                     creation. Then it stores the denied object past the hooks, and reports it if \
                     the same rule refuses an update into the allowed content. It also \
                     reports a hook that would deny a create as it denies an update, but is not \
                     registered for creates.",
            needs: "a denied and an allowed create of one kind that differ in a mutable field",
            explanation: Explanation {
                consequence: "What a create may not have gets in by an update, so the rule holds \
                              only for users who do not try twice.",
                fix: "Match UPDATE too, and validate or refuse each change of a field.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        for objector in record.objectors().filter(|objector| objector.is_denial()) {
            if let Some(call) = objector.call()
                && call.operation() == Operation::Update.as_str()
                && sample.action.subresource.is_none()
                && !installed::is_asked(
                    trial.probe.environment(),
                    &call.hook,
                    Operation::Create,
                    &sample.resource,
                )
            {
                try_as_create(trial, sample, call).await?;
            }
        }
        Ok(())
    }

    async fn after_scenarios(
        &mut self,
        lab: &mut Lab<'_>,
        samples: &[Sample],
    ) -> Result<(), Error> {
        for sample in samples {
            let Some(object) = sample.created(Outcome::Denied) else {
                continue;
            };
            // Little of a Pod can change, so a rule gets another try on a kind with a template.
            let is_pod = pods::is_pod(object);
            let mut is_new = false;
            for Denial { by, gist } in &sample.denials {
                is_new |= lab.is_due(format!("{by} {gist} {is_pod}"), 1);
            }
            if !is_new {
                continue;
            }
            let kin = sample.allowed_kin(samples);
            if kin.is_empty() {
                continue;
            }
            lab.experiment(sample, async |trial| {
                match Pair::find(trial, sample, object, &kin).await? {
                    Some(pair) => pair.try_both_ways(trial).await,
                    None => Ok(()),
                }
            })
            .await?;
        }
        Ok(())
    }
}

/// Asks a hook that is registered for updates only what it would say to a create of the same
/// content. A rule about changes has nothing to compare then, and so does not refuse alike.
async fn try_as_create(
    trial: &mut Trial<'_, '_>,
    sample: &Sample,
    call: &Call,
) -> Result<(), Error> {
    let mut as_create = call.clone();
    as_create.request["request"]["operation"] = Operation::Create.as_str().into();
    as_create.request["request"]["oldObject"] = Value::Null;
    let answer = trial
        .probe
        .call_again(&as_create, call.object().clone())
        .await?;
    trial.count();
    let mut content = trial.probe.creatable(call.object());
    content["metadata"]["name"] = "audit".into();
    let create = sample.creating(content);
    if answer.verdict == call.verdict && trial.is_allowed(&create).await? {
        let title = trial.title();
        let evidence =
            format!("It would deny a create with the content of {title}, but is not asked.");
        let sighting = Sighting::new(&call.hook, evidence).explained_by(NOT_ASKED_ON_CREATE);
        // Nothing shows that a smaller object would still be denied once the hook is asked.
        trial.report(
            sighting
                .shared()
                .shown_by([denied_by(create, &call.hook)])
                .keeping(""),
        );
    }
    Ok(())
}

impl<'a> Pair<'a> {
    /// Stores the first of `kin` that is allowed under the denied object's name. With one name for
    /// both, a rule about names cannot pass for one that an update gets round.
    async fn find(
        trial: &mut Trial<'_, '_>,
        sample: &'a Sample,
        denied: &Value,
        kin: &[&Value],
    ) -> Result<Option<Self>, Error> {
        let denied = named(denied);
        let metadata = &denied["metadata"];
        let identity = json!({"metadata": {
            "name": metadata["name"],
            "generateName": metadata["generateName"],
            "namespace": metadata["namespace"],
        }});
        for other in kin.iter().take(MOST_KIN) {
            let allowed = merged(other, &identity);
            if trial
                .lead_up(sample.creating(allowed.clone()))
                .await?
                .is_some()
            {
                return Ok(Some(Self {
                    sample,
                    denied,
                    allowed,
                }));
            }
        }
        Ok(None)
    }

    async fn try_both_ways(&self, trial: &mut Trial<'_, '_>) -> Result<(), Error> {
        let patch = merge_patch(&self.allowed, &self.denied);
        let update = self.sample.patching(self.denied.name(), patch);
        let update = Variation::of(update, "as an update of an allowed object".into());
        let Some(record) = trial.send(&update).await? else {
            return Ok(());
        };
        if let Some(result) = &record.object {
            return self.report_ways_round(trial, &update, result).await;
        }
        let is_frozen = Trouble::objections(&record).any(|trouble| {
            trouble.pleads_immutability() && !self.is_creates_refusal(trial, &trouble)
        });
        // Only code is likely to judge the old object, and a namespace is slow to replace.
        if !is_frozen && record.has_calls() && !self.sample.resource.is_namespace() {
            self.repair(trial).await?;
        }
        Ok(())
    }

    /// Reports each rule that the result of the update breaks. A mutator may have put it right.
    async fn report_ways_round(
        &self,
        trial: &mut Trial<'_, '_>,
        update: &Variation,
        result: &Value,
    ) -> Result<(), Error> {
        // Only what the denied create spells out counts, not what the first create was given.
        let spelled = restricted_to(&trial.probe.creatable(result), &self.denied, &self.allowed);
        let Some(again) = trial.probe.dry_run(&self.sample.creating(spelled)).await? else {
            return Ok(());
        };
        for trouble in Trouble::objections(&again) {
            if !self.is_creates_refusal(trial, &trouble) {
                continue;
            }
            let (title, what) = (trial.title(), &trouble.what);
            let evidence = format!("An update gets the content of {title}, where {what}");
            let steps = [
                denied_by(
                    as_dry_run(self.sample.creating(self.denied.clone())),
                    &trouble.culprit,
                ),
                denied_by(update.action.clone(), &trouble.culprit),
            ];
            let mut sighting = Sighting::new(&trouble.culprit, evidence)
                .shared()
                .shown_by(steps);
            if trouble.speaks_of_creation() {
                sighting = sighting.advice();
            }
            trial.report(sighting);
        }
        Ok(())
    }

    /// Puts the denied content in place past the hooks, and updates it into the allowed content.
    async fn repair(&self, trial: &mut Trial<'_, '_>) -> Result<(), Error> {
        let name = self.denied.name();
        let damage = self
            .sample
            .patching(name, merge_patch(&self.allowed, &self.denied));
        if trial.lead_up(past_hooks(damage)).await?.is_none() {
            return Ok(());
        }
        let repair = self
            .sample
            .patching(name, merge_patch(&self.denied, &self.allowed));
        let difference = "when it is stored past the hooks and then put right";
        let repair = Variation::of(repair, difference.into());
        let Some(record) = trial.send(&repair).await? else {
            return Ok(());
        };
        for trouble in Trouble::objections(&record) {
            let sighting = trial
                .sighting_of(&trouble, &repair)
                .explained_by(CANNOT_BE_REPAIRED);
            if self.is_creates_refusal(trial, &trouble) {
                trial.report(sighting);
            } else if !trouble.pleads_immutability() {
                // It may be a rule about transitions, which cannot be told from the words.
                trial.report(sighting.advice());
            }
        }
        Ok(())
    }

    /// Whether this is the rule that denied the sample's create, perhaps with more words around it.
    fn is_creates_refusal(&self, trial: &Trial, trouble: &Trouble) -> bool {
        let said = gist(&trial.probe.redact(&trouble.what));
        let mut denials = self.sample.denials.iter();
        denials.any(|denial| denial.by == trouble.culprit && said.contains(&denial.gist))
    }
}

/// The result of an update, without the fields that neither of the two written objects has.
fn restricted_to(result: &Value, denied: &Value, allowed: &Value) -> Value {
    let Value::Object(fields) = result else {
        return result.clone();
    };
    let written = fields
        .iter()
        .filter(|(key, _)| denied.get(key).is_some() || allowed.get(key).is_some());
    written
        .map(|(key, field)| {
            (
                key.clone(),
                restricted_to(field, &denied[key], &allowed[key]),
            )
        })
        .collect()
}
