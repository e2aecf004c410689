//! The part of OpenAPI that Kubernetes' schemas use.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// Every reference in the API server's documents starts so.
const REFERENCE_PREFIX: &str = "#/components/schemas/";

/// The schemas of one group's version.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Document {
    pub schemas: BTreeMap<String, Schema>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Schema>,
    #[serde(rename = "type")]
    pub kind: Option<Type>,
    pub format: String,
    pub properties: BTreeMap<String, Schema>,
    required: Vec<String>,
    additional_properties: Option<MapValues>,
    pub min_properties: usize,
    items: Option<Box<Schema>>,
    pub min_items: usize,
    pub max_items: Option<usize>,
    #[serde(rename = "enum")]
    pub choices: Vec<Value>,
    pub pattern: Option<String>,
    pub min_length: usize,
    pub max_length: Option<usize>,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
    pub exclusive_minimum: bool,
    pub exclusive_maximum: bool,
    pub multiple_of: Option<f64>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    pub is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-validations")]
    pub rules: Vec<CelRule>,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    pub describes: Vec<GroupVersionKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
}

/// `additionalProperties` may also be a boolean, which says nothing about the values.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum MapValues {
    Typed(Box<Schema>),
    Untyped(serde::de::IgnoredAny),
}

#[derive(Debug, Deserialize)]
pub struct CelRule {
    pub rule: String,
}

#[derive(Debug, Deserialize)]
pub struct GroupVersionKind {
    #[serde(default)]
    pub group: String,
    pub version: String,
    pub kind: String,
}

impl Schema {
    /// What no two items of this list should share: its keys, a name, or else the whole item.
    pub fn identity_of(&self, item: &Value) -> String {
        if self.list_keys.is_empty() {
            return item.get("name").unwrap_or(item).to_string();
        }
        let keys = self.list_keys.iter();
        keys.map(|key| item[key].to_string()).collect()
    }

    /// The CEL rules of this schema and of all that it holds. References lead to none.
    pub fn all_rules(&self) -> Vec<&str> {
        let own = self.rules.iter().map(|rule| rule.rule.as_str());
        let parts = self.properties.values().chain(self.items.as_deref());
        let parts = parts.chain(self.map_values());
        own.chain(parts.flat_map(Self::all_rules)).collect()
    }

    fn map_values(&self) -> Option<&Self> {
        match &self.additional_properties {
            Some(MapValues::Typed(values)) => Some(values),
            _ => None,
        }
    }
}

/// A schema with its reference followed, and the names that say more than a built-in schema does.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub schema: &'a Schema,
    /// The field's name. A list's items and a map's values have that of their list or map.
    pub key: &'a str,
    /// The name of a built-in type, such as `Probe`. It is empty in a CRD's own schema.
    pub type_name: &'a str,
    document: &'a Document,
}

impl<'a> Field<'a> {
    pub fn new(document: &'a Document, key: &'a str, schema: &'a Schema) -> Self {
        // A reference that has a description or a default beside it is wrapped in `allOf`.
        let wrapped = schema.all_of.first().unwrap_or(schema);
        let referred = wrapped.reference.as_deref().and_then(|reference| {
            let name = reference.strip_prefix(REFERENCE_PREFIX)?;
            Some((name.rsplit('.').next()?, document.schemas.get(name)?))
        });
        let (type_name, schema) = referred.unwrap_or(("", schema));
        Self {
            schema,
            key,
            type_name,
            document,
        }
    }

    pub fn properties(self) -> impl Iterator<Item = Self> {
        let properties = self.schema.properties.iter();
        properties.map(move |(key, schema)| Self::new(self.document, key, schema))
    }

    /// The field or the map's value under `key`.
    pub fn member(self, key: &str) -> Option<Self> {
        match self.schema.properties.get_key_value(key) {
            Some((key, schema)) => Some(Self::new(self.document, key, schema)),
            None => self.map_value(),
        }
    }

    pub fn requires(self, key: &str) -> bool {
        self.schema.required.iter().any(|required| required == key)
    }

    pub fn item(self) -> Option<Self> {
        let items = self.schema.items.as_deref()?;
        Some(Self::new(self.document, self.key, items))
    }

    pub fn map_value(self) -> Option<Self> {
        Some(Self::new(
            self.document,
            self.key,
            self.schema.map_values()?,
        ))
    }
}
