//! Whether one JSON value holds all that another states.

use std::collections::HashSet;

use serde_json::Value;

use super::{object::Fields, pointer::escape};

/// The items' names, if every item has one of its own. Such lists are matched by name and not by
/// position.
pub fn item_names(items: &[Value]) -> Option<Vec<&str>> {
    let mut seen = HashSet::new();
    let mut names = Vec::new();
    for item in items {
        let name = item.get("name")?.as_str()?;
        if !seen.insert(name) {
            return None;
        }
        names.push(name);
    }
    Some(names)
}

/// The pointer to a field, the value that was wanted there, and the value that is there.
pub type Difference<'a> = (String, &'a Value, &'a Value);

/// Where `actual` first fails to contain `wanted`. A wanted null means absent, and named list
/// items may come in any order.
pub fn first_difference<'a>(wanted: &'a Value, actual: &'a Value) -> Option<Difference<'a>> {
    match (wanted, actual) {
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            // An absent map holds no field, but it is not the empty map either.
            if fields.is_empty() && actual.is_null() {
                return Some((String::new(), wanted, actual));
            }
            fields
                .iter()
                .find_map(|(key, field)| difference_below(key, field, &actual[key]))
        }
        (Value::Array(wanted), Value::Array(actual))
            if !wanted.is_empty() && item_names(wanted).is_some() =>
        {
            wanted.iter().find_map(|item| {
                let namesake = actual.iter().find(|other| other["name"] == item["name"]);
                difference_below(item.text("/name"), item, namesake.unwrap_or(&Value::Null))
            })
        }
        (Value::Array(wanted), Value::Array(actual)) if wanted.len() == actual.len() => {
            (0..wanted.len()).find_map(|i| difference_below(&i.to_string(), &wanted[i], &actual[i]))
        }
        _ if wanted == actual => None,
        _ => Some((String::new(), wanted, actual)),
    }
}

fn difference_below<'a>(key: &str, wanted: &'a Value, actual: &'a Value) -> Option<Difference<'a>> {
    let (path, wanted, actual) = first_difference(wanted, actual)?;
    Some((format!("/{}{path}", escape(key)), wanted, actual))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn path(wanted: &Value, actual: &Value) -> Option<String> {
        first_difference(wanted, actual).map(|(path, ..)| path)
    }

    #[test]
    fn extra_fields_and_the_order_of_named_items_do_not_count() {
        let wanted = json!({"env": [{"name": "b", "value": 2}], "gone": null});
        let actual = json!({"env": [{"name": "a"}, {"name": "b", "value": 2}], "more": 1});
        assert_eq!(path(&wanted, &actual), None);
    }

    #[test]
    fn unnamed_items_are_compared_by_position() {
        let found = path(&json!({"a/b": [1, 2]}), &json!({"a/b": [1, 3]}));
        assert_eq!(found.unwrap(), "/a~1b/1");
    }

    #[test]
    fn an_absent_map_is_not_an_empty_one() {
        assert_eq!(path(&json!({"a": {}}), &json!({})).unwrap(), "/a");
    }
}
