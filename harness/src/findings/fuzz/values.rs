//! Scalars that fit a schema, with a liking for the edges.

use std::collections::HashMap;

use fastrand::Rng;
use regex::Regex;
use serde_json::{Value, json};

use crate::object::Fields;

const NAMES: [&str; 6] = [
    "a",
    "web",
    "0",
    "a-b",
    "sidecar",
    "x0123456789-0123456789-0123456789-0123456789-0123456789-0123456",
];
const QUANTITIES: [&str; 14] = [
    "0",
    "1",
    "100m",
    "1n",
    "0.5",
    "1.5Gi",
    "1Ki",
    "1e3",
    "1E",
    "8Ei",
    "+1",
    "9007199254740993",
    "0.0000000001",
    "500M",
];
const TEXTS: [&str; 24] = [
    "",
    " ",
    "a",
    "A",
    "0",
    "-1",
    "true",
    "null",
    "a/b",
    "a/b/c",
    "a.b",
    "a~b",
    "../a",
    "%s",
    "{{.}}",
    "<a&b>",
    "\"'\\",
    "a\nb",
    "é",
    "日本語",
    "🦀",
    "10.0.0.0/8",
    "::",
    "25%",
];
const IMAGES: [&str; 4] = [
    "app",
    "app:1",
    "example.com:5000/team/app:v1.2",
    "app@sha256:00",
];
const INTEGERS: [i64; 12] = [
    0,
    1,
    1,
    2,
    3,
    -1,
    80,
    255,
    65_535,
    65_536,
    i32::MAX as i64,
    i64::MAX,
];
const HUGE: usize = 20_000;
const TRIES: usize = 12;

pub struct Values<'a> {
    /// The strings of the scenarios' objects, which are the likeliest to fit a pattern.
    pub seen: Vec<&'a str>,
    patterns: HashMap<String, Option<Regex>>,
}

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

pub fn name(random: &mut Rng) -> &'static str {
    pick(random, &NAMES)
}

impl<'a> Values<'a> {
    pub fn new(seen: Vec<&'a str>) -> Self {
        Self {
            seen,
            patterns: HashMap::new(),
        }
    }

    /// None if nothing was found that fits. `key` is the field's name, which says more than a built-in kind's schema.
    pub fn scalar(&mut self, random: &mut Rng, schema: &Value, key: &str) -> Option<Value> {
        if let Some(choice) = random.choice(schema.items("/enum")) {
            return Some(choice.clone());
        }
        let is_either =
            schema["x-kubernetes-int-or-string"] == true || schema.get("oneOf").is_some();
        match schema.text("/type") {
            "boolean" => Some(random.bool().into()),
            "integer" | "number" => Some(integer(random, schema)),
            _ if is_either && random.bool() => Some(pick(random, &INTEGERS[..9]).into()),
            _ => (0..TRIES).find_map(|_| {
                let text = if is_either {
                    pick(random, &QUANTITIES).to_owned()
                } else {
                    self.text(random, schema, key)
                };
                self.fits(schema, &text).then(|| text.into())
            }),
        }
    }

    fn text(&self, random: &mut Rng, schema: &Value, key: &str) -> String {
        match (schema.text("/format"), key, random.u8(..100)) {
            ("date-time", ..) => {
                pick(random, &["1970-01-01T00:00:01Z", "2038-01-19T03:14:08Z"]).into()
            }
            ("byte", ..) => pick(random, &["", "YQ==", "AP8="]).into(),
            (_, "image", ..95) => pick(random, &IMAGES).into(),
            (_, "mountPath" | "path", ..90) => format!("/{}", name(random)),
            (_, key, ..85) if key == "name" || key == "key" || key.ends_with("Name") => {
                name(random).into()
            }
            (.., 0..30) => random.choice(&self.seen).unwrap_or(&"a").to_string(),
            (.., 30..45) => name(random).into(),
            (.., 45..60) => pick(random, &QUANTITIES).into(),
            (.., 99) => "x".repeat(
                schema["maxLength"]
                    .as_u64()
                    .map_or(HUGE, |most| HUGE.min(most.try_into().unwrap_or(HUGE))),
            ),
            _ => pick(random, &TEXTS).into(),
        }
    }

    fn fits(&mut self, schema: &Value, text: &str) -> bool {
        let lengths = schema["minLength"].as_u64().unwrap_or(0)
            ..=schema["maxLength"].as_u64().unwrap_or(u64::MAX);
        let pattern = schema["pattern"].as_str().and_then(|p| {
            self.patterns
                .entry(p.to_owned())
                .or_insert_with(|| Regex::new(p).ok())
                .as_ref()
        });
        lengths.contains(&(text.chars().count() as u64))
            && pattern.is_none_or(|pattern| pattern.is_match(text))
    }
}

fn integer(random: &mut Rng, schema: &Value) -> Value {
    let widest = if schema["format"] == "int32" {
        i32::MAX.into()
    } else {
        i64::MAX
    };
    let least = schema["minimum"].as_i64().map_or(-widest, |least| {
        least.saturating_add((schema["exclusiveMinimum"] == true).into())
    });
    let most = schema["maximum"].as_i64().map_or(widest, |most| {
        most.saturating_sub((schema["exclusiveMaximum"] == true).into())
    });
    json!(pick(random, &INTEGERS).min(most).max(least))
}
