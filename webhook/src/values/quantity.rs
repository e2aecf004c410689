//! Kubernetes quantities, compared exactly and at any size.

use std::{cmp::Ordering, str::FromStr};

use serde_json::Value;

/// A quantity's value, rounded and capped as Go's `resource.ParseQuantity` does.
///
/// It is kept as decimal digits and an exponent, so `1e2000000000` costs no more than `1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quantity {
    negative: bool,
    /// Most significant first, with no zero at either end; empty for zero.
    digits: Vec<u8>,
    exponent: i64,
}

/// The text is not a quantity.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be a quantity, such as 500m, 2, 1G, 1Gi or 1e9")]
pub struct ParseError;

/// Go keeps nine decimals.
const SMALLEST_EXPONENT: i64 = -9;

impl Quantity {
    /// Reads an integer-or-string field.
    pub fn from_json(value: &Value) -> Result<Self, ParseError> {
        match value {
            Value::String(text) => text.parse(),
            Value::Number(number) => number.to_string().parse(),
            _ => Err(ParseError),
        }
    }

    fn magnitude(&self) -> (bool, i64, &[u8]) {
        (
            !self.digits.is_empty(),
            length(&self.digits) + self.exponent,
            &self.digits,
        )
    }

    fn multiply_add(&mut self, factor: u32, mut carry: u32) {
        for digit in self.digits.iter_mut().rev() {
            carry += u32::from(*digit) * factor;
            *digit = (carry % 10) as u8;
            carry /= 10;
        }
        while carry > 0 {
            self.digits.insert(0, (carry % 10) as u8);
            carry /= 10;
        }
    }

    fn trim(&mut self) {
        let Some(first) = self.digits.iter().position(|&digit| digit != 0) else {
            *self = Self::default();
            return;
        };
        self.digits.drain(..first);
        while self.digits.pop_if(|digit| *digit == 0).is_some() {
            self.exponent += 1;
        }
    }

    fn round_away_from_zero(&mut self) {
        if let Ok(excess @ 1..) = usize::try_from(SMALLEST_EXPONENT - self.exponent) {
            self.digits
                .truncate(self.digits.len().saturating_sub(excess));
            self.exponent = SMALLEST_EXPONENT;
            self.multiply_add(1, 1);
            self.trim();
        }
    }
}

fn length(digits: &[u8]) -> i64 {
    i64::try_from(digits.len()).expect("a slice's length fits an isize")
}

/// A suffix as powers of ten and of 1024.
fn powers(suffix: &str) -> Result<(i32, usize), ParseError> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    if let Some((_, tens)) = DECIMAL
        .into_iter()
        .zip((-9..).step_by(3))
        .find(|(name, _)| *name == suffix)
    {
        return Ok((tens, 0));
    }
    if let Some(index) = BINARY.iter().position(|name| *name == suffix) {
        return Ok((0, index + 1));
    }
    let exponent = suffix.strip_prefix(['e', 'E']).ok_or(ParseError)?;
    Ok((exponent.parse().map_err(|_| ParseError)?, 0))
}

impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned
            .find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(ParseError);
        }
        let (tens, kibis) = powers(suffix)?;
        let mut quantity = Self {
            negative: text.starts_with('-'),
            digits: whole
                .bytes()
                .chain(fraction.bytes())
                .map(|byte| byte - b'0')
                .collect(),
            exponent: i64::from(tens) - length(fraction.as_bytes()),
        };
        (0..kibis).for_each(|_| quantity.multiply_add(1024, 0));
        quantity.trim();
        quantity.round_away_from_zero();
        if kibis > 0 {
            let cap: Self = "9223372036854775807".parse()?;
            if quantity.magnitude() > cap.magnitude() {
                return Ok(Self {
                    negative: quantity.negative,
                    ..cap
                });
            }
        }
        Ok(quantity)
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.negative, other.negative) {
            (false, false) => self.magnitude().cmp(&other.magnitude()),
            (true, true) => other.magnitude().cmp(&self.magnitude()),
            (mine, theirs) => theirs.cmp(&mine),
        }
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
