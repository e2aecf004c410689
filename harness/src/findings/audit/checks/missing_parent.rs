//! `missing-parent`: each optional field absent, and each map or list empty or already filled.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::{Map, Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        edit::{self, excerpt, generalised, nodes},
        finding::Explanation,
        pods,
        steps::resulting_in,
    },
    k8s::{object::strip_server_metadata, pointer::escape},
    transcript::Record,
};

/// Part of every entry that stands for one of the user's, by which it is found again.
const NEIGHBOUR: &str = "admitkit-neighbour";
/// The fields that make a request what it is.
const IDENTITY: [&str; 6] = [
    "/apiVersion",
    "/kind",
    "/metadata",
    "/metadata/name",
    "/metadata/generateName",
    "/metadata/namespace",
];

pub struct MissingParent;

#[async_trait(?Send)]
impl Check for MissingParent {
    fn description(&self) -> &'static Description {
        &Description {
            name: "missing-parent",
            method: "Sends an allowed create with each field absent, each map and list empty, and \
                     an entry of the user's wherever a mutator adds one. A Pod also goes \
                     without its token's volume. Reports a break, an invalid result, or that the \
                     user's entry is lost.",
            needs: "a scenario that creates an object which a hook or policy allows",
            explanation: Explanation {
                consequence: "It fails, or wipes the user's entries, depending on whether an \
                              optional field, map or list is there.",
                fix: "Read an optional field only if it is there. Create a parent only when it is \
                      absent, and otherwise add to it.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        let Some(object) = sample.admitted() else {
            return Ok(());
        };
        let novelty = Novelty {
            family: sample.family(),
            scope: sample.scope.clone(),
            spec: pods::spec_pointer(object).unwrap_or_default(),
        };
        let reaches_new_code = trial.reaches_new_code(sample);
        let written = written_collections(record);
        let mut fields: BTreeMap<_, _> = nodes(object).into_iter().skip(1).collect();
        let no_entries = json!({});
        fields.insert("/metadata/labels".into(), &no_entries);
        fields.insert("/metadata/annotations".into(), &no_entries);
        fields.extend(written.clone());
        fields.retain(|pointer, _| !IDENTITY.contains(&pointer.as_str()));

        for (pointer, value) in fields {
            if !edit::is_reachable(object, &pointer) {
                continue;
            }
            let empty = emptied(value).and_then(|empty| edit::with(object, &pointer, empty));
            for (state, varied) in [
                ("absent", edit::without(object, &pointer)),
                ("empty", empty),
            ] {
                if let Some(varied) = varied.filter(|varied| varied != object)
                    && (novelty.is_due(trial, &pointer, state) || reaches_new_code)
                {
                    let difference = format!("with {pointer} {state}");
                    trial
                        .send(&variation(sample, object, varied, difference))
                        .await?;
                }
            }
        }
        if pods::is_pod(object) && (novelty.is_due(trial, "", "tokenless") || reaches_new_code) {
            let difference = "with no volume, not even its account's token".to_owned();
            let variation = variation(sample, object, without_volumes(object), difference);
            trial.send(&variation).await?;
        }
        for (pointer, collection) in written {
            if novelty.is_due(trial, &pointer, "filled") || reaches_new_code {
                add_neighbour(trial, sample, object, &pointer, collection).await?;
            }
        }
        Ok(())
    }
}

/// Tells which variations of one sample have not been tried on another.
struct Novelty {
    family: String,
    scope: String,
    /// The pointer to the Pod's spec, if there is one.
    spec: String,
}

impl Novelty {
    /// A variation is tried once in each family, and once for each set of policies. Those are
    /// written for Pods and their templates alike.
    fn is_due(&self, trial: &mut Trial, pointer: &str, state: &str) -> bool {
        let field = generalised(pointer.strip_prefix(&self.spec).unwrap_or(pointer));
        let is_new_in_family = trial.is_due(format!("{} {field} {state}", self.family), 1);
        let is_new_in_scope = trial.is_due(format!("{} {field} {state}", self.scope), 1);
        is_new_in_family || is_new_in_scope
    }
}

fn variation(sample: &Sample, object: &Value, varied: Value, difference: String) -> Variation {
    Variation::of(sample.creating(varied), difference).unlike(sample.creating(object.clone()))
}

/// The API server gives a Pod a volume and mounts before any hook sees it, unless it opts out.
fn without_volumes(pod: &Value) -> Value {
    let opt_out = json!({"spec": {"automountServiceAccountToken": false, "volumes": null}});
    let mut pod = edit::merged(pod, &opt_out);
    for list in pods::CONTAINER_LISTS {
        if let Some(Value::Array(containers)) = pod["spec"].get_mut(list) {
            for container in containers {
                json_patch::merge(container, &json!({"volumeMounts": null}));
            }
        }
    }
    pod
}

/// Each map and list that a mutator writes to, with what is in it afterwards.
fn written_collections(record: &Record) -> BTreeMap<String, &Value> {
    let mut written = BTreeMap::new();
    for (_, change) in record.mutations() {
        written.extend(nodes(change.after).into_iter().filter(|(pointer, node)| {
            emptied(node).is_some()
                && change.before.pointer(pointer) != Some(node)
                && !matches!(pointer.as_str(), "" | "/metadata" | "/spec")
        }));
    }
    written
}

/// The empty map for a map, and the empty list for a list.
fn emptied(value: &Value) -> Option<Value> {
    match value {
        Value::Object(_) => Some(json!({})),
        Value::Array(_) => Some(json!([])),
        _ => None,
    }
}

/// Puts an entry like those in `collection` at `pointer`, and sees whether it survives.
async fn add_neighbour(
    trial: &mut Trial<'_, '_>,
    sample: &Sample,
    object: &Value,
    pointer: &str,
    collection: &Value,
) -> Result<(), Error> {
    let Some((varied, entry)) = with_neighbour(object, pointer, collection) else {
        return Ok(());
    };

    let kept = excerpt(&varied, &entry);
    let difference = format!("with an entry of the user's in {pointer}");
    let variation = variation(sample, object, varied, difference);
    let Some(record) = trial.send(&variation).await? else {
        return Ok(());
    };
    for (mutator, change) in record.mutations() {
        if has_neighbour(change.before) && !has_neighbour(change.after) {
            let (title, difference) = (trial.title(), &variation.difference);
            let evidence = format!("In {title} {difference}, that entry is lost.");
            let step = resulting_in(variation.action.clone(), kept.clone());
            trial.report(Sighting::new(mutator.by(), evidence).shown_by([step]));
        }
    }
    Ok(())
}

/// It is sought in the whole object, since a mutator may move it by adding an item before it.
fn has_neighbour(object: &Value) -> bool {
    let mut object = object.clone();
    strip_server_metadata(&mut object);
    nodes(&object).iter().any(|(pointer, node)| {
        pointer.contains(NEIGHBOUR) || node.as_str().is_some_and(|text| text.contains(NEIGHBOUR))
    })
}

/// The object with one more entry, like those in `collection`, at `pointer`; and that entry's
/// pointer. None inside an item that only a mutator adds, which holds nothing of the user's.
fn with_neighbour(object: &Value, pointer: &str, collection: &Value) -> Option<(Value, String)> {
    if !edit::is_reachable(object, pointer) {
        return None;
    }
    match collection {
        Value::Object(fields) if fields.values().all(Value::is_string) => {
            let entry = format!("{pointer}/{}", escape(&format!("example.com/{NEIGHBOUR}")));
            let value = fields.values().next()?.clone();
            Some((edit::with(object, &entry, value)?, entry))
        }
        Value::Array(items) => {
            let item = match items.last()? {
                Value::String(_) => format!("example.com/{NEIGHBOUR}").into(),
                Value::Object(fields) => neighbour_of(fields)?,
                _ => return None,
            };
            let varied = edit::with_item(object, pointer, item)?;
            let index = varied.pointer(pointer)?.as_array()?.len() - 1;
            let entry = format!("{pointer}/{index}");
            Some((with_volume_for(varied, &entry), entry))
        }
        _ => None,
    }
}

/// An item like this one, with another identity.
fn neighbour_of(item: &Map<String, Value>) -> Option<Value> {
    let mut item = item.clone();
    let identifier = ["name", "key"]
        .into_iter()
        .find(|key| item.contains_key(*key));
    let first_text = item.iter().find(|(_, value)| value.is_string());
    let key = identifier
        .or(first_text.map(|(key, _)| key.as_str()))?
        .to_owned();
    item.insert(key, NEIGHBOUR.into());
    if let Some(path) = item.get_mut("mountPath") {
        *path = format!("/{NEIGHBOUR}").into();
    }
    // A copy of a container must not take its ports, or need its volumes.
    item.retain(|key, _| !matches!(key.as_str(), "volumeMounts" | "ports"));
    Some(item.into())
}

/// A mount is valid only with a volume of its name.
fn with_volume_for(object: Value, entry: &str) -> Value {
    let is_mount = object.pointer(&format!("{entry}/mountPath")).is_some();
    let volume = json!({"name": NEIGHBOUR, "emptyDir": {}});
    pods::spec_pointer(&object)
        .filter(|_| is_mount)
        .and_then(|spec| edit::with_item(&object, &format!("{spec}/volumes"), volume))
        .unwrap_or(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_neighbouring_mount_gets_its_own_path_and_volume() {
        let pod = json!({"spec": {"containers": [{"name": "a"}]}});
        let added = json!([{"name": "certs", "mountPath": "/certs"}]);
        let (varied, _) = with_neighbour(&pod, "/spec/containers/0/volumeMounts", &added).unwrap();
        let mount = json!({"name": NEIGHBOUR, "mountPath": "/admitkit-neighbour"});
        let expected = json!({
            "containers": [{"name": "a", "volumeMounts": [mount]}],
            "volumes": [{"name": NEIGHBOUR, "emptyDir": {}}],
        });
        assert_eq!(varied["spec"], expected);
    }

    #[test]
    fn an_injected_container_gets_no_neighbour_inside() {
        let pod = json!({"spec": {"containers": [{"name": "a"}]}});
        let sidecar = json!({"name": "b", "image": "b"});
        assert_eq!(with_neighbour(&pod, "/spec/containers/1", &sidecar), None);
        assert_eq!(
            with_neighbour(&pod, "/spec/containers/1/args", &json!(["x"])),
            None
        );
    }
}
