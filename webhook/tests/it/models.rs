//! Quantities, selectors and pools agree with simple models of them.

use std::{collections::BTreeMap, net::Ipv4Addr, sync::LazyLock};

use admitkit_webhook::{
    values::pool::{self, Address, Pool},
    values::quantity::Quantity,
    values::selector::{Expression, LabelSelector},
};
use kube::core::SelectorExt;
use num_bigint::BigInt;
use proptest::{collection, prelude::*, sample::select};
use regex::Regex;

use crate::seeded;

static FORM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KE]i|[mkE]|[eE][+-]?[0-9]+)?$").unwrap()
});

/// A quantity's text, and its value in billionths by exact arithmetic.
fn quantity() -> impl Strategy<Value = (String, BigInt)> {
    let suffixes = [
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
    let digits =
        || collection::vec(select(&['0', '0', '1', '9'][..]), 0..12).prop_map(String::from_iter);
    (
        select(&["", "+", "-"][..]),
        digits(),
        digits(),
        select(suffixes.to_vec()),
    )
        .prop_map(|(sign, whole, fraction, (suffix, tens, twos))| {
            let ten = |power: i32| BigInt::from(10).pow(power.unsigned_abs());
            let scaled = (format!("0{whole}{fraction}").parse::<BigInt>().unwrap() << twos)
                * ten(tens + 9 + 12);
            let divisor = ten(i32::try_from(fraction.len()).unwrap() + 12);
            let mut billionths: BigInt = (scaled + &divisor - 1) / divisor;
            if twos > 0 {
                billionths = billionths.min(BigInt::from(i64::MAX) * ten(9));
            }
            (
                format!("{sign}0{whole}.{fraction}{suffix}"),
                if sign == "-" { -billionths } else { billionths },
            )
        })
}

fn labels() -> impl Strategy<Value = BTreeMap<String, String>> {
    collection::btree_map(
        select(&["a", "b", "c"][..]).prop_map_into(),
        select(&["", "x", "y"][..]).prop_map_into(),
        0..3,
    )
}

fn expression() -> impl Strategy<Value = Expression> {
    (
        select(&["a", "b"][..]),
        select(&["In", "NotIn", "Exists", "DoesNotExist"][..]),
        labels(),
    )
        .prop_map(|(key, operator, more)| {
            let values = if operator.ends_with("In") {
                more.into_values().chain(["x".to_owned()]).collect()
            } else {
                Vec::new()
            };
            Expression {
                key: key.into(),
                operator: operator.into(),
                values,
            }
        })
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
    fn selectors_match_as_kubes_do(match_labels in labels(), match_expressions in collection::vec(expression(), 0..3), labels in labels()) {
        let ours = LabelSelector { match_labels, match_expressions };
        let theirs: k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector = serde_json::from_value(serde_json::json!(ours)).unwrap();
        prop_assert_eq!(ours.parse().unwrap().matches(&labels), kube::core::Selector::try_from(theirs).unwrap().matches(&labels));
    }

    #[test]
    fn a_cidr_pool_runs_from_its_address_to_the_end_of_its_block(address: u32, length in 0..=32_u32) {
        let last = address | u32::MAX.checked_shr(length).unwrap_or(0);
        let [first, last] = [address, last].map(Ipv4Addr::from);
        let pool: Pool = format!("{first}/{length}").parse().unwrap();
        prop_assert_eq!((pool.first.to_string(), pool.last.to_string()), (first.to_string(), last.to_string()));
        prop_assert_eq!(format!(" {first} - {last} ").parse(), Ok(pool));
    }

    #[test]
    fn a_range_is_a_pool_unless_it_is_reversed(first: u128, last: u128) {
        let pool = format!("{}-{}", Address(first), Address(last)).parse::<Pool>().map(Pool::range);
        prop_assert_eq!(pool, if first <= last { Ok(first..=last) } else { Err(pool::ParseError::Reversed) });
    }

    #[test]
    fn a_text_is_a_quantity_only_in_the_documented_form(text in "[-+.0-9eEiKkmé ]{0,7}") {
        prop_assert_eq!(text.parse::<Quantity>().is_ok(), FORM.is_match(&text));
    }
}
