//! Values that follow a kind's schema: whole objects, and edits of objects that exist.
//!
//! Nothing here sends a request, and everything follows from the seed of the random numbers.

mod blueprint;
mod built_in;
mod edit;
mod pattern;
mod scalars;
mod schema;
mod sites;

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::{Map, Value, json};

pub(crate) use self::{
    blueprint::{Blueprint, Schemas},
    edit::{Change, Edit},
    sites::Region,
};
use self::{
    scalars::Scalars,
    schema::{Field, Type},
    sites::Site,
};

/// Below this depth, only required fields are made. Some schemas refer to themselves.
const DEEPEST: usize = 6;
/// The longest list or map that is made, unless the schema asks for more.
const MOST_ITEMS: usize = 2;
/// What an object says of itself, or the server says of it.
const ENVELOPE: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

/// How many of its optional fields a new value gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Density {
    Required,
    /// About one at each level, however many there are.
    Sparse,
    /// About half of them.
    Rich,
}

/// Makes values for one kind.
pub(crate) struct Generator<'a> {
    blueprint: &'a Blueprint,
    pub random: Rng,
    scalars: Scalars<'a>,
}

impl<'a> Generator<'a> {
    pub fn new(blueprint: &'a Blueprint, random: Rng) -> Self {
        Self {
            blueprint,
            random,
            scalars: Scalars::new(blueprint),
        }
    }

    /// A new object without a name. It fits the schema, though perhaps not the kind's CEL rules.
    pub fn object(&mut self, density: Density) -> Value {
        let mut object = self.fields(self.blueprint.root(), density, 0);
        let resource = &self.blueprint.resource;
        object["apiVersion"] = resource.api_version().into();
        object["kind"] = resource.kind.as_str().into();
        object["metadata"] = json!({});
        object
    }

    /// A name for an object, or for a label's value.
    pub fn name(&mut self) -> String {
        scalars::name(&mut self.random).to_owned()
    }

    /// The places in `object` at which [`Self::edit`] can change something.
    pub fn sites<'v>(&self, object: &'v Value, region: Region) -> Vec<Site<'a, 'v>> {
        sites::find(object, self.blueprint.root(), region)
    }

    /// One change at one of the sites, unless nothing that fits was found.
    pub fn edit(&mut self, sites: &[Site<'a, '_>]) -> Option<Edit> {
        let site = sites::choose(sites, &mut self.random)?;
        let change = match site.value {
            _ if site.is_optional && self.one_in(5) => Change::Remove,
            Value::Object(present) if site.pointer.is_empty() || !self.one_in(10) => {
                return self.further_field(site, present);
            }
            Value::Array(_) if !self.one_in(4) => {
                let item = self.value(site.field.item()?, Density::Sparse, DEEPEST - 2)?;
                Change::Append(item)
            }
            _ => Change::Replace(self.value(site.field, Density::Sparse, DEEPEST - 2)?),
        };
        Some(Edit {
            pointer: site.pointer.clone(),
            change,
        })
    }

    /// The removal of a field that the schema requires, which only a mutator can make up for.
    pub fn omission(&mut self, sites: &[Site<'a, '_>]) -> Option<Edit> {
        let required = sites
            .iter()
            .filter(|it| !it.is_optional && !it.pointer.is_empty());
        let site = self.random.choice(required.collect::<Vec<_>>())?;
        Some(Edit {
            pointer: site.pointer.clone(),
            change: Change::Remove,
        })
    }

    /// An edit that gives an object or a map a key that it lacks.
    fn further_field(&mut self, site: &Site<'a, '_>, present: &Map<String, Value>) -> Option<Edit> {
        let (key, field) = if let Some(field) = site.field.map_value() {
            (self.scalars.map_key(&mut self.random, site.field), field)
        } else {
            let absent: Vec<_> = site
                .field
                .properties()
                .filter(|field| !present.contains_key(field.key))
                .filter(|field| !site.pointer.is_empty() || !ENVELOPE.contains(&field.key))
                .collect();
            let field = self.random.choice(absent)?;
            (field.key.to_owned(), field)
        };
        let value = self.value(field, Density::Sparse, DEEPEST - 2)?;
        Some(Edit::add(&site.pointer, &key, value))
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.random.usize(..odds) == 0
    }

    fn value(&mut self, field: Field<'a>, density: Density, depth: usize) -> Option<Value> {
        // A built-in type's validation asks for much that its schema does not say.
        if let Some(sample) = self.random.choice(built_in::values_of(field.type_name)) {
            return Some(sample.clone());
        }
        match field.schema.kind {
            Some(Type::Array) => self.list(field, density, depth),
            Some(Type::Object) if field.map_value().is_some() => self.map(field, density, depth),
            Some(Type::Object) => Some(self.fields(field, density, depth)),
            _ => self.scalars.value(&mut self.random, field),
        }
    }

    fn fields(&mut self, parent: Field<'a>, density: Density, depth: usize) -> Value {
        let count = parent.schema.properties.len();
        let mut fields = Map::new();
        for field in parent.properties() {
            if depth == 0 && ENVELOPE.contains(&field.key) {
                continue;
            }
            let is_wanted = match density {
                _ if parent.requires(field.key) || (depth == 0 && field.key == "spec") => true,
                _ if depth >= DEEPEST => false,
                Density::Required => fields.len() < parent.schema.min_properties,
                Density::Sparse => self.one_in(count.max(2)),
                Density::Rich => self.one_in(2),
            };
            if is_wanted && let Some(value) = self.value(field, density, depth + 1) {
                fields.insert(field.key.to_owned(), value);
            }
        }
        fields.into()
    }

    /// How many items a list or a map gets, before the schema's bounds.
    fn length(&mut self, density: Density) -> usize {
        match density {
            Density::Required => 1,
            Density::Sparse if self.one_in(6) => 0,
            Density::Sparse | Density::Rich => self.random.usize(1..=MOST_ITEMS),
        }
    }

    fn list(&mut self, field: Field<'a>, density: Density, depth: usize) -> Option<Value> {
        let schema = field.schema;
        let length = self.length(density).max(schema.min_items);
        let mut items = Vec::new();
        let mut identities = HashSet::new();
        for _ in 0..length.min(schema.max_items.unwrap_or(usize::MAX)) {
            let item = self.value(field.item()?, density, depth + 1)?;
            if identities.insert(schema.identity_of(&item)) || items.len() < schema.min_items {
                items.push(item);
            }
        }
        Some(items.into())
    }

    fn map(&mut self, field: Field<'a>, density: Density, depth: usize) -> Option<Value> {
        let mut entries = Map::new();
        for _ in 0..self.length(density).max(field.schema.min_properties) {
            let key = self.scalars.map_key(&mut self.random, field);
            entries.insert(key, self.value(field.map_value()?, density, depth + 1)?);
        }
        Some(entries.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::object::Fields;

    /// A schema with one of each constraint that the generator heeds.
    fn blueprint() -> Blueprint {
        let port = json!({
            "type": "object",
            "required": ["name"],
            "properties": {"name": {"type": "string", "enum": ["a", "b"]}},
        });
        Blueprint::of_spec(&json!({
            "type": "object",
            "required": ["id", "size"],
            "properties": {
                "id": {"type": "string", "pattern": "^(ab|c){2}-[0-9]{3}$"},
                "size": {"type": "integer", "minimum": 2, "maximum": 7, "exclusiveMaximum": true},
                "note": {"type": "string", "maxLength": 3},
                "ports": {"type": "array", "items": port, "x-kubernetes-list-map-keys": ["name"]},
            },
        }))
    }

    fn assert_scalars_fit(object: &Value) {
        let id = regex::Regex::new("^(ab|c){2}-[0-9]{3}$").unwrap();
        let size = object["spec"]["size"].as_i64().unwrap();
        assert!(id.is_match(object.text("/spec/id")), "{object}");
        assert!((2..7).contains(&size), "{object}");
        assert!(object.text("/spec/note").chars().count() <= 3, "{object}");
    }

    #[test]
    fn new_objects_fit_the_schema() {
        let blueprint = blueprint();
        let mut generator = Generator::new(&blueprint, Rng::with_seed(1));
        for _ in 0..300 {
            let object = generator.object(Density::Rich);
            assert_scalars_fit(&object);
            if let [first, second] = object.items("/spec/ports") {
                assert_ne!(first["name"], second["name"]);
            }
        }
    }

    #[test]
    fn edits_apply_keep_to_the_schema_and_reach_every_field() {
        let blueprint = blueprint();
        let mut generator = Generator::new(&blueprint, Rng::with_seed(1));
        let mut object = generator.object(Density::Required);
        let mut reached = HashSet::new();
        for _ in 0..500 {
            let sites = generator.sites(&object, Region::Body);
            if let Some(edit) = generator.edit(&sites) {
                assert!(edit.apply(&mut object), "{edit:?} on {object}");
                assert_scalars_fit(&object);
                reached.insert(edit.pointer);
            }
        }
        for pointer in ["/spec/id", "/spec/size", "/spec/note", "/spec/ports/0/name"] {
            assert!(reached.contains(pointer), "{pointer}");
        }
    }
}
