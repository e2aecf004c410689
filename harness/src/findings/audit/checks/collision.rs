//! `collision`: the user already has what a mutator adds.

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        edit::{self, cel_path},
        finding::Explanation,
        pods,
        steps::{as_dry_run, satisfying},
        trouble::{Nature, Trouble},
    },
    k8s::{object::Fields, pointer::escape},
    transcript::{Record, decision::Change},
};

/// With a number, the name of the user's copy of an item. It is short enough for a port.
const OWN: &str = "own";

const SAME_NAME: Explanation = Explanation {
    consequence: "It adds an item although the list has one of that name, so the API server \
                  refuses the object. That happens to copies of a Pod, as backups and `kubectl \
                  debug` make them, and to users who chose the same name.",
    fix: "Look for each item by its name before you add it.",
};
const STOPS_EARLY: Explanation = Explanation {
    consequence: "It takes its volume or a variable for a sign that all is done, so containers go \
                  without the rest if the user has that too, or if another hook adds them later.",
    fix: "Look for each thing that you add on its own.",
};

pub struct Collision;

/// An item that a mutator puts into a list.
#[derive(Clone, Debug, PartialEq)]
struct Addition {
    /// The list's pointer in the object as the mutator got it.
    list: String,
    item: Value,
}

#[async_trait(?Send)]
impl Check for Collision {
    fn description(&self) -> &'static Description {
        &Description {
            name: "collision",
            method: "Puts the items that a mutator adds into the object first, under other names, \
                     so that they have the same mount path, port or key. Reports a break or an \
                     invalid result. With the same names, an invalid result is advice, and so \
                     is a mutator that stops at its volume or variable.",
            needs: "a mutator that adds an item to a list",
            explanation: Explanation {
                consequence: "It adds an item with a mount path, port or key that the user's own \
                              item already has, so the API server refuses the object.",
                fix: "Look for the path, port or key before you add an item, and not only for its \
                      name.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        let Some(object) = sample.admitted().filter(|_| trial.is_novel(sample)) else {
            return Ok(());
        };
        for (mutator, change) in record.mutations() {
            let mut all = Vec::new();
            collect_additions("", change.before, change.after, &mut all);
            for added in &mut all {
                pods::remove_token_volume(&mut added.item);
            }
            // A sidecar, or one mount among several, may be what tells the hook to do nothing.
            for index in 0..all.len() {
                let additions = with_dependencies(&all, index);
                let list = &all[index].list;
                let renamed = renamed(&additions);
                if renamed != additions
                    && let Some(variation) = variation(trial, sample, object, &renamed, list)
                {
                    trial.send(&variation).await?;
                }
                if let Some(variation) = variation(trial, sample, object, &additions, list) {
                    let record = try_same_names(trial, &variation, &all[index]).await?;
                    if let Some(record) = record
                        && let Some(missing) = left_out(&all, &all[index], change, &record)
                    {
                        report_early_stop(trial, mutator.by(), &variation, missing);
                    }
                }
            }
        }
        Ok(())
    }
}

async fn try_same_names(
    trial: &mut Trial<'_, '_>,
    variation: &Variation,
    addition: &Addition,
) -> Result<Option<Record>, Error> {
    // An item without a name has only its key, and so is a collision like any other.
    if addition.item.text("/name").is_empty() {
        return trial.send(variation).await;
    }
    let record = trial.probe.dry_run(&variation.action).await?;
    if let Some(trouble) = record.as_ref().and_then(Trouble::malfunction)
        && trial.is_valid(variation).await?
    {
        let mut sighting = trial.sighting_of(&trouble, variation);
        if trouble.nature == Nature::MadeInvalid {
            sighting = sighting.advice().explained_by(SAME_NAME);
        }
        // A mutator that never looks at all has its finding from `idempotence` already.
        if !trial.has_blamed("idempotence", &trouble.culprit) {
            trial.report(sighting);
        }
    }
    Ok(record)
}

/// What the containers no longer get, now that the user has written `given`.
fn left_out<'a>(
    all: &'a [Addition],
    given: &Addition,
    usual: Change,
    record: &Record,
) -> Option<&'a Addition> {
    let result = record.object.as_ref()?;
    let mut missing = all.iter().filter(|added| {
        is_in_containers(&added.list) && added.is_in(usual.after) && !added.is_in(result)
    });
    if given.list.ends_with("/volumes") {
        return missing.next();
    }
    // A variable of the user's may well be the sign to leave the Pod alone. But then nothing needs
    // the volume either.
    let is_variable = given.list.ends_with("/env");
    missing.find(|mount| {
        let mut volumes = all.iter().filter(|added| added.list.ends_with("/volumes"));
        is_variable
            && mount.list.ends_with("/volumeMounts")
            && volumes.any(|it| it.item["name"] == mount.item["name"] && it.is_in(result))
    })
}

fn report_early_stop(trial: &mut Trial, mutator: &str, variation: &Variation, missing: &Addition) {
    let (title, difference) = (trial.title(), &variation.difference);
    let (list, name) = (&missing.list, &missing.item["name"]);
    let evidence = format!("In {title} {difference}, it leaves {name} out of {list}.");
    let sighting = Sighting::new(mutator, evidence)
        .advice()
        .explained_by(STOPS_EARLY);
    let object = variation.action.object().unwrap_or(&Value::Null);
    let is_there = format!(
        "{}.exists(item, item.name == {name})",
        cel_path(object, list)
    );
    // The usual request is held to the same, so that shrinking keeps what is expected.
    let usual = variation.control.clone().map(as_dry_run);
    let requests = usual.into_iter().chain([variation.action.clone()]);
    trial.report(sighting.shown_by(requests.map(|action| satisfying(action, is_there.clone()))));
}

impl Addition {
    /// Whether the object's list has an item of this one's name.
    fn is_in(&self, object: &Value) -> bool {
        let name = &self.item["name"];
        let mut items = object.items(&self.list).iter();
        name.is_string() && items.any(|item| item["name"] == *name)
    }
}

fn is_in_containers(pointer: &str) -> bool {
    pointer
        .split('/')
        .any(|key| pods::CONTAINER_LISTS.contains(&key))
}

fn variation(
    trial: &Trial,
    sample: &Sample,
    object: &Value,
    additions: &[Addition],
    list: &str,
) -> Option<Variation> {
    let mut varied = object.clone();
    for Addition { list, item } in additions {
        varied = edit::with_item(&varied, list, trial.probe.portable(item))?;
    }
    let difference = format!("with an item in {list} like the one that is added");
    Some(Variation::of(sample.creating(varied), difference).unlike(sample.creating(object.clone())))
}

/// Finds the maps that `after` has in its lists, and `before` lacks.
fn collect_additions(pointer: &str, before: &Value, after: &Value, found: &mut Vec<Addition>) {
    match after {
        Value::Object(fields) => {
            for (key, field) in fields.iter().filter(|(key, field)| before[*key] != **field) {
                collect_additions(
                    &format!("{pointer}/{}", escape(key)),
                    &before[key],
                    field,
                    found,
                );
            }
        }
        Value::Array(items) => {
            let old = before.items("");
            for item in items
                .iter()
                .filter(|item| item.is_object() && !old.contains(item))
            {
                let name = item.get("name");
                match old
                    .iter()
                    .position(|old| name.is_some() && old.get("name") == name)
                {
                    Some(index) => {
                        collect_additions(&format!("{pointer}/{index}"), &old[index], item, found);
                    }
                    None => found.push(Addition {
                        list: pointer.to_owned(),
                        item: item.clone(),
                    }),
                }
            }
        }
        _ => {}
    }
}

/// One addition, with the added volumes that it mounts.
fn with_dependencies(all: &[Addition], index: usize) -> Vec<Addition> {
    let item = &all[index].item;
    let mounts = item.items("/volumeMounts").iter();
    let mounts = mounts.chain(item.get("mountPath").map(|_| item));
    let names: Vec<_> = mounts.map(|mount| &mount["name"]).collect();
    let volumes = all
        .iter()
        .filter(|other| other.list.ends_with("/volumes") && names.contains(&&other.item["name"]));
    std::iter::once(&all[index])
        .chain(volumes)
        .cloned()
        .collect()
}

/// The additions under other names, by which they still refer to each other.
fn renamed(additions: &[Addition]) -> Vec<Addition> {
    let names: Vec<_> = additions
        .iter()
        .map(|added| added.item.text("/name"))
        .collect();
    let mut renamed = additions.to_vec();
    for Addition { item, .. } in &mut renamed {
        rename_within(item, &names);
    }
    renamed
}

/// Replaces each of `names` wherever it stands as a `name`.
fn rename_within(value: &mut Value, names: &[&str]) {
    match value {
        Value::Object(fields) => {
            if let Some(Value::String(name)) = fields.get_mut("name")
                && let Some(index) = names.iter().position(|known| known == name)
            {
                *name = format!("{OWN}{index}");
            }
            fields
                .values_mut()
                .for_each(|field| rename_within(field, names));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rename_within(item, names)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mount_and_its_volume_are_renamed_together() {
        let before = json!({"containers": [{"name": "app"}]});
        let mount = json!({"name": "certs", "mountPath": "/certs"});
        let after = json!({
            "containers": [{"name": "sidecar"}, {"name": "app", "volumeMounts": [mount]}],
            "volumes": [{"name": "certs"}, {"name": "other"}],
        });
        let mut all = Vec::new();
        collect_additions("", &before, &after, &mut all);
        let renamed = renamed(&with_dependencies(&all, 1));
        let found: Vec<_> = renamed
            .iter()
            .map(|added| json!([added.list, added.item]))
            .collect();
        let expected = [
            json!(["/containers/0/volumeMounts", {"name": "own0", "mountPath": "/certs"}]),
            json!(["/volumes", {"name": "own0"}]),
        ];
        assert_eq!(found, expected);
    }
}
