//! `explicit-values`: values that a careless decoder takes for absent, or cannot hold.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        edit::{self, excerpt, generalised, is_within, nodes},
        finding::Explanation,
        installed, pods,
        steps::resulting_in,
    },
    k8s::{pointer::escape, registration::Phase},
    transcript::Record,
};

/// The least integer that a float cannot hold.
const LARGE: i64 = (1 << 53) + 1;

const OVERWRITTEN_ZERO: Explanation = Explanation {
    consequence: "It sets its default although the field is given, as a decoder does that takes 0, \
                  false or empty text for absent. So users cannot ask for that value.",
    fix: "Default a field only when it is absent. In Go, make it a pointer.",
};

pub struct ExplicitValues;

#[async_trait(?Send)]
impl Check for ExplicitValues {
    fn description(&self) -> &'static Description {
        &Description {
            name: "explicit-values",
            method: "Sets each integer field to 2^53+1, and reports it if a mutator rounds that. \
                     Sets each field that a mutator defaults to `0`, `false` or `\"\"`; if that is \
                     overwritten and another value is not, it is advice.",
            needs: "a mutator that is asked about an object with an integer or a defaulted field",
            explanation: Explanation {
                consequence: "It reads integers as floats, so it silently changes large ones, such \
                              as ids, seeds and byte counts.",
                fix: "Decode integers as integers, and patch only what you change.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        let meets_mutator =
            !sample.changed.is_empty() || record.calls().any(|call| call.phase == Phase::Mutating);
        let Some(object) = sample.admitted().filter(|_| meets_mutator) else {
            return Ok(());
        };
        for pointer in integer_fields(trial, sample, object) {
            set(trial, sample, object, &pointer, &LARGE.into()).await?;
        }
        for (pointer, zero) in defaulted_fields(record) {
            set(trial, sample, object, &pointer, &zero).await?;
        }
        Ok(())
    }
}

/// The integers that the object has, and those that its schema would allow in its maps.
fn integer_fields(trial: &Trial, sample: &Sample, object: &Value) -> Vec<String> {
    let present = nodes(object).into_iter().filter(|(_, node)| node.is_i64());
    let mut pointers: Vec<_> = present.map(|(pointer, _)| pointer).collect();
    if let Some(spec) = pods::spec_pointer(object) {
        pointers.push(format!("{spec}/terminationGracePeriodSeconds"));
    }
    if let Some(schema) = installed::schema(trial.probe.environment(), &sample.resource) {
        declared_integers(
            "/spec",
            &object["spec"],
            &schema["properties"]["spec"],
            &mut pointers,
        );
    }
    pointers
}

fn declared_integers(pointer: &str, value: &Value, schema: &Value, found: &mut Vec<String>) {
    for (key, field) in schema["properties"].as_object().into_iter().flatten() {
        let pointer = format!("{pointer}/{}", escape(key));
        if field["type"] == "integer" && field["format"] != "int32" {
            found.push(pointer);
        } else if value[key].is_object() {
            declared_integers(&pointer, &value[key], field, found);
        }
    }
}

/// Each scalar that a mutator adds outside the metadata, with the zero of its type.
fn defaulted_fields(record: &Record) -> Vec<(String, Value)> {
    let mut fields = Vec::new();
    for (_, change) in record.mutations() {
        for (pointer, default) in nodes(change.after) {
            let zero = match default {
                Value::Number(_) => json!(0),
                Value::Bool(_) => json!(false),
                Value::String(_) => json!(""),
                _ => continue,
            };
            // Labels and annotations are mostly a hook's own notes, and not a user's choices.
            let is_note = pointer.contains("/metadata/") || is_within(&pointer, "/status");
            let is_added = change.before.pointer(&pointer).is_none();
            if is_added && !is_note && *default != zero {
                fields.push((pointer, zero));
            }
        }
    }
    fields
}

async fn set(
    trial: &mut Trial<'_, '_>,
    sample: &Sample,
    object: &Value,
    pointer: &str,
    value: &Value,
) -> Result<(), Error> {
    let key = format!("{} {} {value}", sample.family(), generalised(pointer));
    if !edit::is_reachable(object, pointer) || !trial.is_due(key, 1) {
        return Ok(());
    }
    let Some(varied) = edit::with(object, pointer, value.clone()) else {
        return Ok(());
    };
    let kept = excerpt(&varied, pointer);
    let variation = Variation::of(
        sample.creating(varied),
        format!("with {value} at {pointer}"),
    )
    .unlike(sample.creating(object.clone()));
    let Some(record) = trial.send(&variation).await? else {
        return Ok(());
    };
    for (mutator, change) in record.mutations() {
        // Built-in kinds drop some zeros before any hook sees them.
        let was_shown = change.before.pointer(pointer) == Some(value);
        let Some(result) = change.after.pointer(pointer).filter(|_| was_shown) else {
            continue;
        };
        let is_large = *value == LARGE;
        if result == value || (is_large && !is_rounded(result)) {
            continue;
        }
        // A zero that the API server would refuse is nothing that a user could ask for.
        if !is_large
            && (!trial.is_valid(&variation).await?
                || is_enforced(trial, sample, object, pointer, result).await?)
        {
            continue;
        }
        let evidence = format!(
            "In {}, {value} at {pointer} becomes {result}.",
            trial.title()
        );
        let step = resulting_in(variation.action.clone(), kept.clone());
        let mut sighting = Sighting::new(mutator.by(), evidence).shown_by([step]);
        if !is_large {
            sighting = sighting.advice().explained_by(OVERWRITTEN_ZERO);
        }
        // Each field is its own symptom, so that the finding lists them.
        sighting.symptom = Some(generalised(pointer));
        trial.report(sighting);
    }
    Ok(())
}

/// Whether another value is overwritten too. Then the mutator's is no default, but a rule.
async fn is_enforced(
    trial: &mut Trial<'_, '_>,
    sample: &Sample,
    object: &Value,
    pointer: &str,
    default: &Value,
) -> Result<bool, Error> {
    let other = match (default.as_str(), default.as_i64()) {
        (Some(text), _) => json!(format!("{text}1")),
        (_, Some(number)) => json!(number.saturating_add(1)),
        _ => return Ok(false),
    };
    let varied = edit::with(object, pointer, other).unwrap_or_default();
    let record = trial.probe.dry_run(&sample.creating(varied)).await?;
    let result = record.and_then(|record| record.object).unwrap_or_default();
    Ok(result.pointer(pointer) == Some(default))
}

/// Whether it is the float next to [`LARGE`]. A value that is capped or replaced is meant.
fn is_rounded(result: &Value) -> bool {
    result.as_f64() == Value::from(LARGE).as_f64()
}
