//! Field types for views, which keep their JSON text and parse it only as a rule reads it.
//!
//! A view that is made of these and of scalars is never much larger than its object's text.

use std::{borrow::Cow, collections::BTreeMap, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned},
};
use serde_json::{Map, Value, value::RawValue};

use super::json;

/// The limit for collections that a rule sorts or indexes, which takes some 100 bytes an entry.
const MOST_INDEXED: usize = 100_000;

/// A list that a rule may collect.
pub type ShortList<T> = List<T, MOST_INDEXED>;
/// Labels that a rule may collect.
pub type ShortLabels = Labels<MOST_INDEXED>;

/// A list of up to `MOST` items, each of which is known to parse.
#[derive(Debug)]
pub struct List<T, const MOST: usize = { usize::MAX }> {
    text: Option<Box<RawValue>>,
    item: PhantomData<T>,
}

impl<T: DeserializeOwned, const MOST: usize> List<T, MOST> {
    /// Parses the items one after the other.
    pub fn items(&self) -> impl Iterator<Item = T> {
        let texts = self.text.iter().flat_map(|list| json::items(list));
        texts.filter_map(|item| serde_json::from_str(item.get()).ok())
    }

    /// Whether the list is empty or absent.
    pub fn is_empty(&self) -> bool {
        self.items().next().is_none()
    }
}

impl<T, const MOST: usize> Default for List<T, MOST> {
    fn default() -> Self {
        Self {
            text: None,
            item: PhantomData,
        }
    }
}

impl<T: DeserializeOwned + PartialEq, const MOST: usize> PartialEq for List<T, MOST> {
    fn eq(&self, other: &Self) -> bool {
        self.items().eq(other.items())
    }
}

impl<'de, T: DeserializeOwned, const MOST: usize> Deserialize<'de> for List<T, MOST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let items: Vec<Dropped<T>> = reparse(&text)?;
        limit(items.len(), MOST)?;
        Ok(Self {
            text: Some(text),
            item: PhantomData,
        })
    }
}

impl<T: DeserializeOwned + Serialize, const MOST: usize> Serialize for List<T, MOST> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.items())
    }
}

impl<T: JsonSchema, const MOST: usize> JsonSchema for List<T, MOST> {
    fn schema_name() -> Cow<'static, str> {
        Vec::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Vec::<T>::json_schema(generator)
    }
}

/// An object whose content no rule judges.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Opaque(#[schemars(with = "Map<String, Value>")] Box<RawValue>);

impl Opaque {
    /// Its keys and values, without the nulls.
    pub fn fields(&self) -> impl Iterator<Item = (Cow<'_, str>, &RawValue)> {
        json::fields(&self.0).filter(|(_, value)| !json::is_null(value))
    }

    /// The value of one key.
    pub fn get(&self, key: &str) -> Option<&RawValue> {
        json::field(&self.0, key)
    }
}

impl Default for Opaque {
    fn default() -> Self {
        Self(RawValue::from_string("{}".to_owned()).expect("an empty object is JSON"))
    }
}

impl<'de> Deserialize<'de> for Opaque {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        if !text.get().starts_with('{') {
            // This fails at the first token, with serde's usual words.
            reparse::<BTreeMap<String, ()>, _>(&text)?;
        }
        Ok(Self(text))
    }
}

/// A map of up to `MOST` strings.
#[derive(Debug, Default, JsonSchema)]
#[schemars(transparent)]
pub struct Labels<const MOST: usize = { usize::MAX }>(
    #[schemars(with = "BTreeMap<String, String>")] Option<Opaque>,
);

impl<const MOST: usize> Labels<MOST> {
    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<Cow<'_, str>> {
        json::string(self.0.as_ref()?.get(key)?)
    }

    /// Whether there is no label.
    pub fn is_empty(&self) -> bool {
        self.entries().next().is_none()
    }

    fn entries(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        let fields = self.0.iter().flat_map(Opaque::fields);
        fields.filter_map(|(key, value)| Some((key, json::string(value)?)))
    }
}

impl ShortLabels {
    /// All the labels, by key.
    pub fn sorted(&self) -> BTreeMap<Cow<'_, str>, Cow<'_, str>> {
        self.entries().collect()
    }
}

impl<'de, const MOST: usize> Deserialize<'de> for Labels<MOST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let labels = Opaque::deserialize(deserializer)?;
        let mut count = 0;
        for (_, value) in labels.fields() {
            reparse::<String, _>(value)?;
            count += 1;
        }
        limit(count, MOST)?;
        Ok(Self(Some(labels)))
    }
}

impl Serialize for ShortLabels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.sorted().serialize(serializer)
    }
}

/// A field that may be an integer or a string, such as a quantity or a percentage.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct IntOrString(#[schemars(with = "Value")] Box<RawValue>);

impl IntOrString {
    /// The value as it was sent. Only a CRD makes sure of its type.
    pub fn raw(&self) -> &RawValue {
        &self.0
    }
}

/// Parses as a `T` and keeps nothing, so that a `Vec` of these only counts.
struct Dropped<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Dropped<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|_| Self(PhantomData))
    }
}

/// Parses a field's text, and gives a failure to the deserializer of the whole object.
fn reparse<T: DeserializeOwned, E: de::Error>(text: &RawValue) -> Result<T, E> {
    serde_json::from_str(text.get()).map_err(|error| E::custom(cause(&error)))
}

fn limit<E: de::Error>(count: usize, most: usize) -> Result<(), E> {
    if count > most {
        return Err(E::custom(format_args!("has more than {most} entries")));
    }
    Ok(())
}

/// An error without its line and column, which are those of a text that the user never saw.
pub(super) fn cause(error: &serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error<T: DeserializeOwned>(text: &str) -> String {
        cause(&serde_json::from_str::<T>(text).err().unwrap())
    }

    #[test]
    fn checks_every_entry_up_front() {
        let no_string = "invalid type: integer `1`, expected a string";
        assert_eq!(error::<List<String>>(r#"["a", 1]"#), no_string);
        assert_eq!(error::<Labels>(r#"{"a": "b", "c": 1}"#), no_string);
        assert_eq!(
            error::<Opaque>("[]"),
            "invalid type: sequence, expected a map"
        );
    }

    #[test]
    fn refuses_more_entries_than_its_limit() {
        let list: List<u8, 2> = serde_json::from_str("[1, 2]").unwrap();
        assert_eq!(list.items().collect::<Vec<_>>(), [1, 2]);
        assert_eq!(error::<List<u8, 2>>("[1, 2, 3]"), "has more than 2 entries");
        assert_eq!(
            error::<Labels<1>>(r#"{"a":"","b":""}"#),
            "has more than 1 entries"
        );
    }
}
