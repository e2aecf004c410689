//! `conversion`: an object should come back whole from each of its kind's versions.

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::{Origin, Sample, named},
            sighting::Sighting,
            trial::Trial,
        },
        edit::{excerpt, generalised, is_within, merged, nodes},
        finding::Explanation,
        generator::{Density, Generator, Schemas},
        installed,
        steps::{allowed, create, past_hooks, resulting_in},
    },
    k8s::{object::Fields, quantity, resource::Resource},
    project::scenario::{Action, Outcome, Patch, Scenario, Verb},
    transcript::Record,
};

/// How many objects are generated for each version.
const GENERATED: usize = 12;
/// Full objects show what is lost, and bare ones what a converter takes for granted.
const DENSITIES: [Density; 3] = [Density::Rich, Density::Sparse, Density::Rich];
/// An audit of the same project always sends the same objects.
const SEED: u64 = 1;

const FAILS: Explanation = Explanation {
    consequence: "An object that was admitted cannot be converted. One such object fails every \
                  list and watch in that version, which stops controllers and the garbage \
                  collector.",
    fix: "Convert every object that the schema allows, optional fields absent too.",
};
const CANNOT_BE_WRITTEN: Explanation = Explanation {
    consequence: "An object that fits its schema cannot be written in this version, and its user \
                  gets an internal error.",
    fix: "Convert every object that the schema allows, or refuse it in the schema.",
};
const RESPELLED: Explanation = Explanation {
    consequence: "A duration or a time comes back in other words. If it means the same, the only \
                  harm is that GitOps tools see drift.",
    fix: "Make sure that it does, or keep the user's text.",
};
const LACKS_A_REQUIRED_FIELD: Explanation = Explanation {
    consequence: "An object that is written in one version lacks a field that another requires, \
                  so controllers meet what their schema rules out, and a backup cannot be restored.",
    fix: "Fill the field in when you convert, or refuse such an object in every version.",
};
/// The API server's words for a call that got no answer, and for one that got an HTTP error.
const UNANSWERED: [&str; 2] = ["failed: Post ", "an error on the server"];

pub struct Conversion;

/// The served versions of one kind, as seen from one of them.
struct Trip<'a> {
    home: &'a Arc<Resource>,
    versions: &'a [Arc<Resource>],
}

#[async_trait(?Send)]
impl Check for Conversion {
    fn description(&self) -> &'static Description {
        &Description {
            name: "conversion",
            method: "Writes the scenarios' objects and generated ones in each served version, \
                     reads and writes them through each other version, and reads them back. \
                     Reports a failed conversion, and anything lost or changed. A time or \
                     duration that is only spelled differently is advice, and so is a missing field \
                     that the other version requires.",
            needs: "a CRD with a conversion webhook and two served versions",
            explanation: Explanation {
                consequence: "A field does not survive the way through another version, so any \
                              client of that version, or storage itself, silently destroys it.",
                fix: "Convert every field in both directions, and keep in an annotation what the \
                      other version has no place for.",
            },
        }
    }

    async fn after_scenarios(
        &mut self,
        lab: &mut Lab<'_>,
        samples: &[Sample],
    ) -> Result<(), Error> {
        for versions in installed::converted_kinds(lab.environment) {
            let of_kind: Vec<_> = (samples.iter())
                .filter(|sample| sample.resource.full_name() == versions[0].full_name())
                .filter_map(|sample| Some((sample, sample.created(Outcome::Allowed)?)))
                .collect();
            for home in &versions {
                let trip = Trip {
                    home,
                    versions: &versions,
                };
                let mut examples = Vec::new();
                for (sample, object) in &of_kind {
                    if sample.resource.version == home.version && lab.is_due(shape(object), 1) {
                        let write = sample.creating(named(object));
                        lab.experiment(sample, async |trial| trip.make(trial, &write).await)
                            .await?;
                        examples.push((*object).clone());
                    }
                }
                // A scenario's setting lets generated objects past the hooks' first lookups.
                let origin = match of_kind.first() {
                    Some((sample, _)) => sample.origin.clone(),
                    None => Origin::after_all(Scenario::default()),
                };
                trip.make_with_generated(lab, origin, examples).await?;
            }
        }
        Ok(())
    }
}

impl Trip<'_> {
    async fn make_with_generated(
        &self,
        lab: &mut Lab<'_>,
        mut origin: Origin,
        examples: Vec<Value>,
    ) -> Result<(), Error> {
        let mut blueprint = Schemas::default()
            .blueprint(lab.environment.api(), self.home)
            .await?;
        blueprint.learn_examples(&examples);
        let mut generator = Generator::new(&blueprint, Rng::with_seed(SEED));
        let mut writes = Vec::new();
        for (number, density) in DENSITIES.iter().cycle().take(GENERATED).enumerate() {
            let name = json!({"metadata": {"name": format!("audit-{number}")}});
            let object = merged(&generator.object(*density), &name);
            // A generated object often breaks some rule, which the parts of a scenario's satisfy.
            let mended = examples
                .first()
                .map(|example| merged(&merged(&object, example), &name));
            writes.push(create(mended.filter(|_| number % 2 == 1).unwrap_or(object)));
        }
        let Some(first) = writes.first() else {
            return Ok(());
        };
        origin.title = format!("a generated {}", self.home.kind);
        lab.experiment_at(&origin, first, async |trial| {
            for write in &writes {
                trial.start_over();
                self.make(trial, write).await?;
            }
            Ok(())
        })
        .await
    }

    async fn make(&self, trial: &mut Trial<'_, '_>, write: &Action) -> Result<(), Error> {
        let written = write.object().cloned().unwrap_or_default();
        let home = &self.home.version;
        let Some(record) = trial.attempt(write).await? else {
            return Ok(());
        };
        if record.outcome != Outcome::Allowed {
            self.report_refused_write(trial, write, &record);
            return Ok(());
        }
        trial.count();
        let stored = trial
            .probe
            .portable(record.object.as_ref().unwrap_or(&Value::Null));
        let read = Action {
            verb: Verb::Get,
            ..trial.probe.by_name(write)
        };
        // The answer has been to the stored version and back, but mutators may have acted as well.
        if record.mutations().next().is_none()
            && self.report_loss(
                trial,
                &read,
                &written,
                &stored,
                &format!("written in {home}"),
            )
        {
            return Ok(());
        }
        for other in self.versions.iter().filter(|other| other.version != *home) {
            let way = format!("written in {home} and updated in {}", other.version);
            let update = past_hooks(Action {
                verb: Verb::Update,
                patch: Some(Patch::Merge(
                    json!({"metadata": {"labels": {"via": other.version}}}),
                )),
                api_version: Some(other.api_version()),
                ..read.clone()
            });
            let look = Action {
                api_version: Some(other.api_version()),
                ..read.clone()
            };
            let seen = trial.probe.send(&look).await?;
            let Some(view) = self.result_of(trial, &look, seen, &way) else {
                return Ok(());
            };
            self.report_missing_field(trial, &view, &way).await?;
            let updated = trial.attempt(&update).await?;
            if self.result_of(trial, &update, updated, &way).is_none() {
                return Ok(());
            }
            let back = trial
                .probe
                .send(&read)
                .await?
                .and_then(|record| record.object);
            let Some(back) = back.map(|object| trial.probe.portable(&object)) else {
                return Ok(());
            };
            let mut expected = stored.clone();
            // The label is the update's own, and annotations are where converters keep things.
            expected["metadata"] = written["metadata"].clone();
            if self.report_loss(trial, &read, &expected, &back, &way) {
                return Ok(());
            }
        }
        Ok(())
    }

    /// Reports a field that `view` lacks, though its version requires it. The API server
    /// does not validate what a converter gives, and lets an update keep what was invalid before.
    async fn report_missing_field(
        &self,
        trial: &mut Trial<'_, '_>,
        view: &Value,
        way: &str,
    ) -> Result<(), Error> {
        let other_name = json!({"metadata": {"name": "audit-copy"}});
        let copy = past_hooks(create(merged(&trial.probe.creatable(view), &other_name)));
        let record = trial.probe.dry_run(&copy).await?.unwrap_or_default();
        let causes = record.causes.iter();
        // A generated text may miss the other version's pattern. A missing field is no such chance.
        let mut missing = causes.filter(|cause| cause["reason"] == "FieldValueRequired");
        if let Some(cause) = missing.next() {
            let (title, field) = (trial.title(), cause.text("/field"));
            let evidence = format!("When the object of {title} is {way}, it lacks {field}.");
            let sighting = Sighting::new(&self.home.full_name(), evidence);
            trial.report(sighting.advice().explained_by(LACKS_A_REQUIRED_FIELD));
        }
        Ok(())
    }

    /// Reports a write that fails by its conversion. What admission does to it is for the other
    /// checks and the fuzzer.
    fn report_refused_write(&self, trial: &mut Trial, write: &Action, record: &Record) {
        if record.outcome != Outcome::Failed || record.objectors().next().is_some() {
            return;
        }
        trial.count();
        let (title, home, message) = (trial.title(), &self.home.version, &record.message);
        let evidence = format!("When the object of {title} is written in {home}: {message}");
        let sighting = Sighting::new(&self.home.full_name(), evidence)
            .explained_by(CANNOT_BE_WRITTEN)
            .shown_by([allowed(write.clone())]);
        // A converter may well answer that a generated value makes no sense, but must not crash.
        let has_crashed = UNANSWERED.iter().any(|words| message.contains(words));
        trial.report(if has_crashed {
            sighting
        } else {
            sighting.advice()
        });
    }

    /// The object that a request gave. If conversion is why it gave none, says so.
    fn result_of(
        &self,
        trial: &mut Trial,
        request: &Action,
        record: Option<Record>,
        way: &str,
    ) -> Option<Value> {
        let record = record?;
        if record.outcome == Outcome::Allowed {
            return record.object;
        }
        if !record.is_unrelated_refusal() || record.code == 500 {
            let Record { message, .. } = record;
            let evidence = format!("When the object of {} is {way}: {message}", trial.title());
            let sighting = Sighting::new(&self.home.full_name(), evidence).explained_by(FAILS);
            trial.report(sighting.shown_by([allowed(request.clone())]));
        }
        None
    }

    /// Reports each field of `expected` that `actual` lacks or has changed. True if any.
    fn report_loss(
        &self,
        trial: &mut Trial,
        read: &Action,
        expected: &Value,
        actual: &Value,
        way: &str,
    ) -> bool {
        let losses = losses(expected, actual);
        for (pointer, was) in &losses {
            let now = actual.pointer(pointer);
            let fate = now.map_or("is lost".to_owned(), |now| format!("becomes {now}"));
            let title = trial.title();
            let evidence =
                format!("When the object of {title} is {way}, {was} at {pointer} {fate}.");
            // Cutting an item out of a list would move the field.
            let general = generalised(pointer);
            let outside_lists = general.split("/*").next().unwrap_or_default();
            let step = resulting_in(read.clone(), excerpt(expected, outside_lists));
            let mut sighting = Sighting::new(&self.home.full_name(), evidence)
                .shown_by([step])
                .keeping(outside_lists);
            if now.is_some_and(|now| may_be_respelled(was, now)) {
                sighting = sighting.advice().explained_by(RESPELLED);
            }
            sighting.symptom = Some(general);
            trial.report(sighting);
        }
        !losses.is_empty()
    }
}

/// The scalars of `expected` that `actual` does not have. Go cannot tell a zero from no value.
fn losses<'a>(expected: &'a Value, actual: &Value) -> Vec<(String, &'a Value)> {
    let mut losses = nodes(expected);
    losses.retain(|(pointer, value)| {
        let is_users = if is_within(pointer, "/metadata") {
            is_within(pointer, "/metadata/labels") || is_within(pointer, "/metadata/annotations")
        } else {
            !is_within(pointer, "/status")
        };
        let is_scalar = value.is_string() || value.is_number() || value.is_boolean();
        let is_zero = [json!(0), json!(false), json!("")].contains(value);
        let is_kept = actual
            .pointer(pointer)
            .map_or(is_zero, |now| now == *value || is_same_amount(value, now));
        is_users && is_scalar && !is_kept
    });
    losses
}

fn amount(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| quantity::amount(value.as_str()?))
}

/// Whether two spellings are one number. Go writes each quantity as text in a form of its own.
fn is_same_amount(one: &Value, other: &Value) -> bool {
    /// Go rounds a quantity up to nine decimals, and a float has some fifteen digits.
    const SLACK: f64 = 1e-9;
    if one.is_i64() && other.is_i64() {
        return one == other;
    }
    // Its form has no decimal point, so `1.10` that comes back as `1.1` has been through a float.
    if other.text("").contains('.') {
        return false;
    }
    let both = amount(one).zip(amount(other));
    both.is_some_and(|(one, other)| (one - other).abs() <= SLACK.max(one.abs() * f64::EPSILON))
}

/// Whether both could be one duration or time, which Go rewrites in its own spelling.
fn may_be_respelled(was: &Value, now: &Value) -> bool {
    let are_measures = [was, now].iter().all(|value| {
        let text = value.text("");
        text.starts_with(|letter: char| letter.is_ascii_digit())
    });
    are_measures && amount(was).zip(amount(now)).is_none()
}

/// Equal for objects that have the same fields.
fn shape(object: &Value) -> String {
    let pointers = nodes(object)
        .into_iter()
        .map(|(pointer, _)| generalised(&pointer));
    json!([
        object.api_version(),
        object.kind(),
        pointers.collect::<BTreeSet<_>>()
    ])
    .to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_may_change_its_spelling_but_not_its_amount() {
        let expected = json!({"a": 1, "b": "0.5", "c": "0.0000000001", "d": "1Gi", "e": 10});
        let actual = json!({"a": "1", "b": "500m", "c": "1n", "d": "1G", "e": 11});
        let lost: Vec<_> = losses(&expected, &actual)
            .into_iter()
            .map(|it| it.0)
            .collect();
        assert_eq!(lost, ["/d", "/e"]);
        assert!(!may_be_respelled(&json!("1Gi"), &json!("1G")));
        assert!(may_be_respelled(&json!("90m"), &json!("1h30m0s")));
    }

    #[test]
    fn a_rounded_integer_is_a_loss() {
        let [exact, rounded] = [1, 0].map(|rest| json!({"a": (1_i64 << 53) + rest}));
        assert_eq!(losses(&exact, &rounded).len(), 1);
    }

    #[test]
    fn a_dropped_zero_is_no_loss_but_an_overwritten_one_is() {
        let expected = json!({"spec": {"a": 0, "b": false, "c": "text", "d": [1]}, "status": 1});
        let actual = json!({"spec": {"b": true, "d": [1], "new": 1}});
        let lost = losses(&expected, &actual)
            .into_iter()
            .map(|(pointer, _)| pointer);
        assert_eq!(lost.collect::<Vec<_>>(), ["/spec/b", "/spec/c"]);
    }
}
