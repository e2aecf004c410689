//! Objects that follow a schema: the scenarios' own with a few changes, and new ones.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::{
    Target,
    values::{Values, name},
};
use crate::{
    findings::edit::nodes,
    object::Fields,
    scenario::{Action, Subject, Verb},
};

const DEEPEST: usize = 7;
/// What an object says of itself, or the server says of it.
const FIXED: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];
/// Optional in the schemas of built-in kinds, but not to their validation.
const REALLY_REQUIRED: [&str; 3] = ["spec", "image", "template"];
const LABEL_KEYS: [&str; 4] = ["a", "app", "example.com/team", "a.b_c-d"];

pub struct Generator<'a> {
    target: &'a Target,
    random: Rng,
    values: Values<'a>,
}

impl<'a> Generator<'a> {
    pub fn new(target: &'a Target, random: Rng) -> Self {
        let mut seen: Vec<_> = target
            .examples
            .iter()
            .flat_map(nodes)
            .filter_map(|(_, node)| node.as_str())
            .collect();
        seen.sort_unstable();
        seen.dedup();
        Self {
            target,
            random,
            values: Values::new(seen),
        }
    }

    /// A request, and the stored object that it is about.
    pub fn case<'s>(
        &mut self,
        stored: &'s [(Action, Value)],
    ) -> (Action, Option<&'s (Action, Value)>) {
        let verb = self
            .random
            .choice(&self.target.verbs)
            .copied()
            .unwrap_or_default();
        // A delete has nothing to vary, so a few are enough.
        let is_wanted = verb == Verb::Update
            || (verb == Verb::Delete
                && (self.random.u8(..10) == 0 || self.target.verbs.len() == 1));
        let Some(chosen) = self.random.choice(stored).filter(|_| is_wanted) else {
            let mut object = self.object();
            let named = if self.random.u8(..10) == 0 {
                json!({"generateName": "fuzz-"})
            } else {
                json!({"name": name(&mut self.random)})
            };
            json_patch::merge(&mut object["metadata"], &named);
            return (Action::on(Verb::Create, Subject::Object(object)), None);
        };
        let subject = if verb == Verb::Delete {
            Subject::Named {
                kind: self.target.resource.full_name(),
                name: chosen.1.name().to_owned(),
            }
        } else {
            // The stored form, since some kinds refuse an update that lacks what the server filled in.
            let mut object = chosen.1.clone();
            crate::object::strip_server_metadata(&mut object);
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"namespace": null}, "status": null}),
            );
            self.vary(&mut object);
            Subject::Object(object)
        };
        (Action::on(verb, subject), Some(chosen))
    }

    /// An object to store, with a name that no case has.
    pub fn stored(&mut self, number: usize) -> Value {
        let mut object = self.object();
        object["metadata"]["name"] = format!("stored-{number}").into();
        object
    }

    /// Without a name.
    fn object(&mut self) -> Value {
        let Target {
            resource,
            schema,
            examples,
            ..
        } = self.target;
        let mut object = match self
            .random
            .choice(examples)
            .filter(|_| self.random.u8(..10) > 0)
        {
            Some(example) => example.clone(),
            None => self.generate(schema, "", 0).unwrap_or(json!({})),
        };
        let metadata = json!({"name": null, "generateName": null, "namespace": null});
        json_patch::merge(
            &mut object,
            &json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "status": null}),
        );
        self.vary(&mut object);
        object
    }

    fn vary(&mut self, object: &mut Value) {
        for _ in 0..self.random.usize(1..=3) {
            if self.random.u8(..8) == 0 {
                let key = if self.random.bool() {
                    "labels"
                } else {
                    "annotations"
                };
                let mut labels = object["metadata"][key]
                    .as_object()
                    .cloned()
                    .filter(|_| self.random.u8(..4) > 0)
                    .unwrap_or_default();
                labels.extend(
                    (0..self.random.usize(..3))
                        .map(|_| (self.label_key(), name(&mut self.random).into())),
                );
                object["metadata"][key] = labels.into();
            } else {
                self.change(object, &self.target.schema, "", 0);
            }
        }
    }

    fn label_key(&mut self) -> String {
        LABEL_KEYS[self.random.usize(..LABEL_KEYS.len())].to_owned()
    }

    fn resolve(&self, mut schema: &'a Value) -> &'a Value {
        loop {
            let referred = schema["$ref"]
                .as_str()
                .and_then(|reference| self.target.document.pointer(reference.strip_prefix('#')?));
            match referred.or(schema["allOf"]
                .get(0)
                .filter(|_| schema.get("type").is_none()))
            {
                Some(next) => schema = next,
                None => return schema,
            }
        }
    }

    /// Changes, adds or removes one thing somewhere in `value`.
    fn change(&mut self, value: &mut Value, schema: &'a Value, key: &str, depth: usize) {
        let schema = self.resolve(schema);
        match value {
            Value::Object(fields) if depth == 0 || self.random.u8(..12) > 0 => {
                let is_free = |key: &&String| depth > 0 || !FIXED.contains(&key.as_str());
                let present: Vec<_> = fields.keys().filter(is_free).cloned().collect();
                let declared: Vec<_> = schema["properties"]
                    .as_object()
                    .into_iter()
                    .flat_map(Map::keys)
                    .filter(is_free)
                    .cloned()
                    .collect();
                let pool =
                    if declared.is_empty() || (!present.is_empty() && self.random.u8(..4) > 0) {
                        present
                    } else {
                        declared
                    };
                let Some(key) = self.random.choice(pool) else {
                    return;
                };
                let field = schema["properties"].get(&key).or(schema
                    .get("additionalProperties")
                    .filter(|values| values.is_object()));
                let is_required =
                    schema.texts("/required").any(|required| required == key) || depth == 0;
                match (fields.get_mut(&key), field) {
                    (Some(_), _) if !is_required && self.random.u8(..6) == 0 => {
                        _ = fields.remove(&key)
                    }
                    (Some(value), Some(field)) => self.change(value, field, &key, depth + 1),
                    (None, Some(field)) => {
                        fields.extend(
                            self.generate(field, &key, depth + 1)
                                .map(|value| (key, value)),
                        );
                    }
                    (_, None) => {}
                }
            }
            Value::Array(items) if !items.is_empty() && self.random.u8(..8) > 0 => {
                let index = self.random.usize(..items.len());
                match self.random.u8(..6) {
                    0 => _ = items.remove(index),
                    1 => items.extend(self.generate(&schema["items"], key, depth + 1)),
                    _ => self.change(&mut items[index], &schema["items"], key, depth + 1),
                }
            }
            _ => self
                .generate(schema, key, depth)
                .into_iter()
                .for_each(|new| *value = new),
        }
    }

    fn generate(&mut self, schema: &'a Value, key: &str, depth: usize) -> Option<Value> {
        let schema = self.resolve(schema);
        let room = if depth < DEEPEST { 3 } else { 1 };
        match (schema.text("/type"), schema["properties"].as_object()) {
            ("object", Some(properties)) => {
                // About one or two optional fields, however many there are.
                let odds = properties.len().max(3) * 2 / 3;
                let mut fields = Map::new();
                for (key, field) in properties
                    .iter()
                    .filter(|(key, _)| depth > 0 || !FIXED.contains(&key.as_str()))
                {
                    let is_required = schema.texts("/required").any(|required| required == key);
                    if is_required
                        || (depth < DEEPEST
                            && (REALLY_REQUIRED.contains(&key.as_str())
                                || self.random.usize(..odds) == 0))
                    {
                        fields.extend(
                            self.generate(field, key, depth + 1)
                                .map(|value| (key.clone(), value)),
                        );
                    }
                }
                Some(fields.into())
            }
            ("object", None) => {
                let values = schema
                    .get("additionalProperties")
                    .filter(|values| values.is_object());
                let count = if values.is_some() {
                    self.random.usize(..room)
                } else {
                    0
                };
                let entry = |_| {
                    let resources = matches!(key, "limits" | "requests")
                        .then(|| if self.random.bool() { "cpu" } else { "memory" }.to_owned());
                    Some((
                        resources.unwrap_or_else(|| self.label_key()),
                        self.generate(values?, "name", depth + 1)?,
                    ))
                };
                Some(Value::Object((0..count).filter_map(entry).collect()))
            }
            ("array", _) => {
                let least = schema["minItems"]
                    .as_u64()
                    .unwrap_or((key == "containers").into());
                let count = (self.random.usize(..room) as u64)
                    .max(least)
                    .min(schema["maxItems"].as_u64().unwrap_or(u64::MAX));
                Some(
                    (0..count)
                        .filter_map(|_| self.generate(&schema["items"], key, depth + 1))
                        .collect(),
                )
            }
            _ => self.values.scalar(&mut self.random, schema, key),
        }
    }
}
