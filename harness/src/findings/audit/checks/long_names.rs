//! `long-names`: the longest names that Kubernetes allows.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::Sample,
            trial::{Trial, Variation},
        },
        edit::{self, merged},
        finding::Explanation,
        pods,
        steps::{allowed, create, past_hooks},
    },
    project::scenario::{Action, NAMESPACE},
    transcript::Record,
};

/// The limits that kinds have for a name: a DNS subdomain's, a DNS label's, and a CronJob's.
const NAME_LIMITS: [usize; 3] = [253, LABEL_LIMIT, 52];
/// The limit for a DNS label, such as a namespace's or a container's name.
const LABEL_LIMIT: usize = 63;

#[derive(Default)]
pub struct LongNames {
    /// The length of a scenario's own namespace, which is the same for all of them.
    namespace_length: usize,
}

#[async_trait(?Send)]
impl Check for LongNames {
    fn description(&self) -> &'static Description {
        &Description {
            name: "long-names",
            method: "Sends an allowed create with the longest valid name, generateName, namespace \
                     and container name, with dashes wherever they might be cut, and with a dot \
                     in the name. Reports a break or an invalid result.",
            needs: "a scenario that creates an object which a hook or policy allows",
            explanation: Explanation {
                consequence: "An object with a long but valid name is refused, with an error about \
                              a field that its user never wrote. Names that controllers and Helm \
                              put together get that long.",
                fix: "Cut a name that you copy to the limit of its new place, which is 63 \
                      characters for a label, and trim `-` and `.` from its end. Or use a hash, \
                      or an annotation.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        _record: &Record,
    ) -> Result<(), Error> {
        let Some(object) = sample.admitted() else {
            return Ok(());
        };
        self.namespace_length = trial.probe.session().namespace.len();
        if !trial.reaches_new_code(sample) {
            return Ok(());
        }
        let mut varied = vec![("a dot in its name".to_owned(), named(object, "1.audit"))];
        if let Some(limit) = name_limit(trial, sample, object).await? {
            for name in long_names(limit) {
                varied.push((
                    format!("a name of {limit} characters"),
                    named(object, &name),
                ));
            }
            // The API server cuts a prefix down, but only after the mutators have seen it.
            let prefix = "a".repeat(limit - 1) + "-";
            let unnamed = json!({"metadata": {"name": null, "generateName": prefix}});
            varied.push((
                format!("a generateName of {limit} characters"),
                merged(object, &unnamed),
            ));
        }
        if let Some(spec) = pods::spec_pointer(object) {
            let pointer = format!("{spec}/containers/0/name");
            let difference = format!("a container name of {LABEL_LIMIT} characters");
            for name in long_names(LABEL_LIMIT) {
                let renamed = edit::with(object, &pointer, name.into());
                varied.extend(renamed.map(|renamed| (difference.clone(), renamed)));
            }
        }
        for (difference, varied) in varied {
            let variation = Variation::of(sample.creating(varied), format!("with {difference}"));
            trial
                .send(&variation.unlike(sample.creating(object.clone())))
                .await?;
        }
        Ok(())
    }

    /// A namespace has to be stored, so that waits until the scenarios are done.
    async fn after_scenarios(
        &mut self,
        lab: &mut Lab<'_>,
        samples: &[Sample],
    ) -> Result<(), Error> {
        for sample in samples.iter().filter(|sample| !sample.changed.is_empty()) {
            if let Some(object) = sample.admitted()
                && sample.resource.namespaced
                && lab.is_due(format!("namespace {}", sample.family()), 1)
            {
                in_long_namespace(lab, sample, object, self.namespace_length).await?;
            }
        }
        Ok(())
    }
}

/// Two names of this length. Wherever they are cut, one of them then ends in a dash.
fn long_names(length: usize) -> [String; 2] {
    ["a", "aa"].map(|start| {
        let mut name = start.to_owned() + &"-a".repeat(length);
        name.truncate(length - 1);
        name + "z"
    })
}

fn named(object: &Value, name: &str) -> Value {
    merged(
        object,
        &json!({"metadata": {"name": name, "generateName": null}}),
    )
}

/// The longest name that the API server itself takes for the object.
async fn name_limit(
    trial: &mut Trial<'_, '_>,
    sample: &Sample,
    object: &Value,
) -> Result<Option<usize>, Error> {
    for limit in NAME_LIMITS {
        let longest = sample.creating(named(object, &"a".repeat(limit)));
        if trial.probe.is_valid(&longest).await? {
            return Ok(Some(limit));
        }
    }
    Ok(None)
}

async fn in_long_namespace(
    lab: &mut Lab<'_>,
    sample: &Sample,
    object: &Value,
    own_length: usize,
) -> Result<(), Error> {
    // Its name begins with the scenario's own, so that no two runs share it.
    let padding = "a".repeat(LABEL_LIMIT - own_length - 1);
    let name = format!("{NAMESPACE}-{padding}");
    let mut namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    json_patch::merge(
        &mut namespace["metadata"],
        &json!(lab.environment.project.config.namespace),
    );
    json_patch::merge(
        &mut namespace["metadata"],
        &json!(sample.origin.scenario.namespace),
    );

    let mut setting = sample.origin.setting();
    setting.given.push(allowed(past_hooks(create(namespace))));
    let origin = sample.origin.in_setting(setting);

    let moved = Action {
        namespace: Some(name),
        ..sample.creating(merged(object, &json!({"metadata": {"namespace": null}})))
    };
    let difference = format!("in a namespace of {LABEL_LIMIT} characters");
    let variation = Variation::of(moved, difference).unlike(sample.creating(object.clone()));
    lab.experiment_at(&origin, &variation.action, async |trial| {
        trial.send(&variation).await.map(drop)
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_leaves_one_name_with_a_dash_at_its_end() {
        let names = long_names(253);
        assert!(
            names
                .iter()
                .all(|name| name.len() == 253 && name.ends_with('z'))
        );
        for cut in 2..253 {
            assert!(names.iter().any(|name| name[..cut].ends_with('-')), "{cut}");
        }
    }
}
