//! Numbers and texts that fit a schema, with a liking for the edges.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::Value;

use super::{
    Blueprint, built_in,
    pattern::Pattern,
    schema::{Field, Schema, Type},
};

/// Each is a DNS label, and the last is as long as one may be.
const NAMES: [&str; 7] = [
    "a",
    "web",
    "0",
    "a-b",
    "sidecar",
    "default",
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
/// Texts that trip up code which parses, quotes or formats.
const ODD_TEXTS: [&str; 24] = [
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
const PORTS_AND_SHARES: [&str; 4] = ["http", "0%", "25%", "100%"];
const SMALL_INTEGERS: [i64; 8] = [0, 1, 1, 2, 3, 80, 255, 65_535];
const EDGE_INTEGERS: [i64; 6] = [0, -1, 65_536, i32::MAX as i64, (1 << 53) + 1, i64::MAX];
const LABEL_KEYS: [&str; 4] = ["a", "app", "example.com/team", "a.b_c-d"];
const RESOURCE_NAMES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// The length of a huge text, where the schema sets no limit.
const HUGE: usize = 20_000;
/// How many texts are tried against a schema's bounds and pattern.
const TRIES: usize = 12;

pub(super) struct Scalars<'a> {
    blueprint: &'a Blueprint,
    /// Each pattern is compiled when it is first needed.
    patterns: HashMap<&'a str, Option<Pattern>>,
}

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

pub(super) fn name(random: &mut Rng) -> &'static str {
    pick(random, &NAMES)
}

impl<'a> Scalars<'a> {
    pub fn new(blueprint: &'a Blueprint) -> Self {
        Self {
            blueprint,
            patterns: HashMap::new(),
        }
    }

    /// A value for a field that is no object or list, unless nothing that fits was found.
    pub fn value(&mut self, random: &mut Rng, field: Field<'a>) -> Option<Value> {
        let schema = field.schema;
        if let Some(choice) = random.choice(&schema.choices) {
            return Some(choice.clone());
        }
        let may_be_integer = schema.is_int_or_string || field.type_name == "IntOrString";
        match schema.kind {
            Some(Type::Boolean) => Some(random.bool().into()),
            Some(Type::Integer | Type::Number) => Some(integer(random, schema).into()),
            _ if may_be_integer && random.bool() => Some(pick(random, &SMALL_INTEGERS).into()),
            _ => self.fitting_text(random, field).map(Value::from),
        }
    }

    /// A key for a map: one that the examples have there, or else one that such maps take.
    pub fn map_key(&self, random: &mut Rng, map: Field<'a>) -> String {
        let seen = self.blueprint.keys.get(map.key).filter(|_| random.bool());
        if let Some(key) = seen.and_then(|keys| random.choice(keys)) {
            return key.clone();
        }
        let holds_quantities = map.map_value().is_some_and(is_quantity);
        let keys: &[_] = match map.key {
            _ if holds_quantities => &RESOURCE_NAMES,
            "data" | "binaryData" | "stringData" => &NAMES,
            _ => &LABEL_KEYS,
        };
        pick(random, keys).to_owned()
    }

    fn fitting_text(&mut self, random: &mut Rng, field: Field<'a>) -> Option<String> {
        let schema = field.schema;
        let pattern = schema.pattern.as_deref().and_then(|text| {
            let compiled = self.patterns.entry(text);
            compiled.or_insert_with(|| Pattern::new(text)).as_ref()
        });
        let lengths = schema.min_length..=schema.max_length.unwrap_or(usize::MAX);
        for attempt in 0..TRIES {
            let text = match pattern {
                Some(pattern) if attempt > 1 && !is_quantity(field) => pattern.sample(random),
                None if attempt == TRIES - 1 => "x".repeat(schema.min_length),
                _ => text(self.blueprint, random, field),
            };
            let is_match = pattern.is_none_or(|pattern| pattern.matches(&text));
            if is_match && lengths.contains(&text.chars().count()) {
                return Some(text);
            }
        }
        None
    }
}

/// controller-gen writes a quantity as an integer or a string with a pattern.
fn is_quantity(field: Field<'_>) -> bool {
    let schema = field.schema;
    field.type_name == "Quantity" || (schema.is_int_or_string && schema.pattern.is_some())
}

/// A text that suits the field's format and name, whatever its pattern and bounds.
fn text(blueprint: &Blueprint, random: &mut Rng, field: Field<'_>) -> String {
    let usual = if is_quantity(field) {
        &QUANTITIES[..]
    } else if field.schema.is_int_or_string || field.type_name == "IntOrString" {
        &PORTS_AND_SHARES
    } else {
        of_format(&field.schema.format)
    };
    if let Some(text) = random.choice(usual) {
        return (*text).to_owned();
    }

    let in_examples = blueprint
        .texts
        .get(field.key)
        .map_or(&[][..], Vec::as_slice);
    let wants_name = blueprint.is_built_in() || field.key == "name" || field.key.ends_with("Name");
    let found = match random.u8(..100) {
        0..20 => random.choice(in_examples).map(String::as_str),
        20..30 => random.choice(&blueprint.literals).map(String::as_str),
        30..35 => random.choice(blueprint.texts.values()).and_then(|texts| {
            let text = random.choice(texts)?;
            Some(text.as_str())
        }),
        35..55 if !wants_name => Some(pick(random, &ODD_TEXTS)),
        55..65 => Some(pick(random, &ODD_TEXTS)),
        65..70 => Some(pick(random, &QUANTITIES)),
        99 => return "x".repeat(field.schema.max_length.unwrap_or(HUGE).min(HUGE)),
        _ => None,
    };
    let by_name = random.choice(built_in::texts_of(field.key));
    let text = found.or_else(|| by_name?.as_str());
    text.unwrap_or_else(|| name(random)).to_owned()
}

/// Texts of the formats that the API server checks.
fn of_format(format: &str) -> &'static [&'static str] {
    match format {
        "date-time" | "datetime" => &["1970-01-01T00:00:01Z", "2038-01-19T03:14:08Z"],
        "date" => &["1970-01-01", "2040-02-29"],
        "duration" => &["0s", "1ns", "90m", "8760h"],
        "byte" => &["", "YQ==", "AP8="],
        "ipv4" => &["0.0.0.0", "10.0.0.1", "255.255.255.255"],
        "ipv6" => &["::", "fd00::1", "::ffff:10.0.0.1"],
        "cidr" => &["0.0.0.0/0", "10.0.0.1/32", "fd00::/8"],
        "mac" => &["02:00:00:00:00:01"],
        "uuid" | "uuid4" => &["00000000-0000-4000-8000-000000000000"],
        "uri" => &[
            "https://example.com",
            "https://example.com:1/a%20b?c#d",
            "/a",
        ],
        "email" => &["a@example.com"],
        "hostname" => &["a", "example.com"],
        _ => &[],
    }
}

#[expect(
    clippy::cast_possible_truncation,
    reason = "a bound past an i64 is as good as none, and the cast saturates"
)]
fn integer(random: &mut Rng, schema: &Schema) -> i64 {
    let widest = match schema.format.as_str() {
        "int32" => i32::MAX.into(),
        _ => i64::MAX,
    };
    let least = match schema.minimum {
        Some(bound) if schema.exclusive_minimum => (bound.floor() + 1.0) as i64,
        Some(bound) => bound.ceil() as i64,
        None => -widest,
    };
    let most = match schema.maximum {
        Some(bound) if schema.exclusive_maximum => (bound.ceil() - 1.0) as i64,
        Some(bound) => bound.floor() as i64,
        None => widest,
    };
    let wanted = if random.bool() {
        pick(random, &SMALL_INTEGERS)
    } else {
        pick(random, &EDGE_INTEGERS)
    };
    let number = wanted.min(most).max(least);
    let step = schema.multiple_of.map_or(1, |step| step as i64).max(1);
    let below = number - number.rem_euclid(step);
    if below < least { below + step } else { below }
}
