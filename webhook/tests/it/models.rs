//! Quantities, selectors and pools agree with simple models of them.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::LazyLock};

use admitkit_webhook::values::{
    pool::{self, Address, Pool},
    quantity::Quantity,
    selector::LabelSelector,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::core::{Selector, SelectorExt};
use num_bigint::BigInt;
use proptest::{collection, prelude::*, sample::select};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::seeded;

/// The documented form of a quantity that has digits, as far as the test's letters can spell it.
static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KE]i|[mkE]|[eE][+-]?[0-9]+)?$").unwrap()
});

/// Each suffix, with its power of ten and its power of two.
const SUFFIXES: &[(&str, i32, u32)] = &[
    ("", 0, 0),
    ("n", -9, 0),
    ("m", -3, 0),
    ("k", 3, 0),
    ("E", 18, 0),
    ("e3", 3, 0),
    ("E-12", -12, 0),
    ("Ki", 0, 10),
    ("Ei", 0, 60),
];

fn ten_to(power: i32) -> BigInt {
    BigInt::from(10).pow(power.unsigned_abs())
}

/// An unsigned quantity in billionths, by exact arithmetic, rounded up and capped.
fn billionths(whole: &str, fraction: &str, tens: i32, twos: u32) -> BigInt {
    // Both sides get twelve more powers of ten, so that no power is negative.
    let digits: BigInt = format!("0{whole}{fraction}").parse().unwrap();
    let dividend = (digits << twos) * ten_to(tens + 9 + 12);
    let divisor = ten_to(i32::try_from(fraction.len()).unwrap() + 12);
    let rounded: BigInt = (dividend + &divisor - 1) / divisor;
    if twos == 0 {
        return rounded;
    }
    rounded.min(BigInt::from(i64::MAX) * ten_to(9))
}

prop_compose! {
    /// A quantity's text, and its value in billionths.
    fn quantity()(
        sign in "[-+]?",
        whole in "[0019]{0,11}",
        fraction in "[0019]{0,11}",
        (suffix, tens, twos) in select(SUFFIXES),
    ) -> (String, BigInt) {
        let size = billionths(&whole, &fraction, tens, twos);
        let value = if sign == "-" { -size } else { size };
        (format!("{sign}0{whole}.{fraction}{suffix}"), value)
    }
}

fn labels() -> impl Strategy<Value = BTreeMap<String, String>> {
    collection::btree_map("[abc]", "[xy]?", 0..3)
}

prop_compose! {
    fn expression()(
        key in "[ab]",
        operator in "In|NotIn|Exists|DoesNotExist",
        values in collection::vec("[xy]?", 1..3),
    ) -> Value {
        let values = if operator.ends_with("In") { values } else { Vec::new() };
        json!({"key": key, "operator": operator, "values": values})
    }
}

/// Views are read from text.
fn read<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn quantities_compare_as_exact_numbers((a, a_value) in quantity(), (b, b_value) in quantity()) {
        let parsed: Quantity = a.parse().unwrap();
        prop_assert_eq!(parsed.cmp(&b.parse().unwrap()), a_value.cmp(&b_value));
        prop_assert_eq!(parsed, format!("{a_value}n").parse().unwrap());
    }

    #[test]
    fn a_text_with_digits_is_a_quantity_only_in_the_documented_form(
        text in "[-+.é ]{0,2}[0-9][-+.0-9eEiKkmé ]{0,5}",
    ) {
        prop_assert_eq!(text.parse::<Quantity>().is_ok(), QUANTITY.is_match(&text));
    }

    #[test]
    fn selectors_match_as_kubes_do(
        match_labels in labels(),
        expressions in collection::vec(expression(), 0..3),
        labels in labels(),
    ) {
        let written = json!({"matchLabels": match_labels, "matchExpressions": expressions});
        let ours: LabelSelector = read(&written);
        let theirs = Selector::try_from(read::<meta::LabelSelector>(&written)).unwrap();
        let matches = ours.parse().unwrap().matches(&read(&json!(labels)));
        prop_assert_eq!(matches, theirs.matches(&labels));
    }

    #[test]
    fn a_cidr_pool_runs_from_its_address_to_the_end_of_its_block(start: u32, length in 0..=32_u32) {
        let first = Ipv4Addr::from(start);
        let last = Ipv4Addr::from(start | u32::MAX.checked_shr(length).unwrap_or(0));
        let pool: Pool = format!("{first}/{length}").parse().unwrap();
        prop_assert_eq!(pool.first.ip(), first);
        prop_assert_eq!(pool.last.ip(), last);
        prop_assert_eq!(format!(" {first} - {last} ").parse(), Ok(pool));
    }

    #[test]
    fn a_range_is_a_pool_unless_it_is_reversed(first: u128, last: u128) {
        let pool = format!("{}-{}", Address(first), Address(last)).parse::<Pool>();
        if first <= last {
            prop_assert_eq!(pool.map(Pool::range), Ok(first..=last));
        } else {
            prop_assert_eq!(pool, Err(pool::ParseError::Reversed));
        }
    }
}
