//! Builds JSON from YAML's values in the way that Go does.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Whose rules a file is read by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// For files of Kubernetes objects. Of two equal keys the last wins, and a key such as `on`
    /// or `010` is a boolean or a number before it becomes text.
    Kubectl,
    /// For the config and scenarios. A key is the text that was written, and may stand only once,
    /// since a second `expect` or row would silently take the place of the first.
    Own,
}

impl<'de> DeserializeSeed<'de> for Dialect {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Dialect {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// Go writes a whole float without a fraction, so the API server takes `2.0` for an integer.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        match value.to_string().parse::<i64>() {
            Ok(whole) => Ok(whole.into()),
            Err(_) => Ok(value.into()),
        }
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_string<E>(self, value: String) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = self.next_key(&mut access)? {
            fields.insert(key, access.next_value_seed(self)?);
        }
        Ok(Value::Object(fields))
    }
}

impl Dialect {
    fn next_key<'de, A: MapAccess<'de>>(self, access: &mut A) -> Result<Option<String>, A::Error> {
        if self == Self::Own {
            return access.next_key();
        }
        match access.next_key_seed(self)? {
            None => Ok(None),
            Some(Value::String(key)) => Ok(Some(key)),
            Some(key @ (Value::Bool(_) | Value::Number(_))) => Ok(Some(key.to_string())),
            Some(_) => Err(de::Error::custom(
                "a key must be text, a number or a boolean",
            )),
        }
    }
}
