//! Kubernetes quantities, compared exactly and at any size.

use std::{borrow::Cow, cmp::Ordering, str::FromStr};

use serde_json::value::RawValue;

use crate::admission::json;

/// What a refusal says of a value that is no quantity.
pub const REQUIREMENT: &str = "must be a quantity, such as 500m, 2, 1G, 1Gi or 1e9";
/// Go keeps nine decimals.
const SMALLEST_EXPONENT: i32 = -9;
/// Go caps a quantity with a binary suffix at 2^63 - 1.
const BINARY_CAP: &str = "9223372036854775807";
/// Go computes ten to the written exponent, which takes it minutes for one of nine digits.
const LARGEST_EXPONENT_FOR_GO: u32 = 100_000;

/// A quantity's value, rounded and capped as Go's `resource.ParseQuantity` does.
///
/// It is kept as decimal digits and an exponent, so `1e2000000000` costs no more than `1`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quantity {
    is_negative: bool,
    /// The most significant comes first, and neither end is a zero. Zero has no digits.
    digits: Vec<u8>,
    exponent: i64,
}

/// The text is not a quantity.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{REQUIREMENT}")]
pub struct ParseError;

/// The parts of a quantity's text.
struct Written<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    suffix: Suffix,
}

/// The factor that a suffix stands for.
#[derive(Clone, Copy)]
enum Suffix {
    PowerOfTen(i32),
    PowerOf1024(usize),
}

/// Whether Go decodes this value as a quantity, and in reasonable time.
pub fn is_fit_for_go(value: &RawValue) -> bool {
    match Written::read(&text_of(value)).map(|written| written.suffix) {
        Ok(Suffix::PowerOfTen(power)) => power.unsigned_abs() <= LARGEST_EXPONENT_FOR_GO,
        Ok(Suffix::PowerOf1024(_)) => true,
        Err(ParseError) => false,
    }
}

/// A string's content, or a number as it was written.
fn text_of(value: &RawValue) -> Cow<'_, str> {
    json::string(value).unwrap_or(value.get().into())
}

impl Suffix {
    fn read(text: &str) -> Result<Self, ParseError> {
        const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
        const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

        let mut decimal = DECIMAL.into_iter().zip((SMALLEST_EXPONENT..).step_by(3));
        if let Some((_, power)) = decimal.find(|(name, _)| *name == text) {
            return Ok(Self::PowerOfTen(power));
        }
        if let Some(index) = BINARY.iter().position(|name| *name == text) {
            return Ok(Self::PowerOf1024(index + 1));
        }
        let exponent = text.strip_prefix(['e', 'E']).ok_or(ParseError)?;
        exponent
            .parse()
            .map(Self::PowerOfTen)
            .map_err(|_| ParseError)
    }

    /// Go reads missing digits as zero, but only on its fast path, which these suffixes take.
    fn may_stand_alone(self) -> bool {
        match self {
            Self::PowerOfTen(power) => power >= SMALLEST_EXPONENT,
            Self::PowerOf1024(power) => power <= 4,
        }
    }
}

impl<'a> Written<'a> {
    fn read(text: &'a str) -> Result<Self, ParseError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = &unsigned[..unsigned.len() - suffix.len()];
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let suffix = Suffix::read(suffix)?;

        let has_digits = !whole.is_empty() || !fraction.is_empty();
        if text.is_empty() || fraction.contains('.') || !(has_digits || suffix.may_stand_alone()) {
            return Err(ParseError);
        }
        Ok(Self {
            is_negative: text.starts_with('-'),
            whole,
            fraction,
            suffix,
        })
    }
}

impl Quantity {
    /// Reads an integer-or-string field.
    pub fn from_json(value: &RawValue) -> Result<Self, ParseError> {
        text_of(value).parse()
    }

    /// Reads a constant of the rules.
    pub fn literal(text: &'static str) -> Self {
        text.parse().expect("the rules' own quantities parse")
    }

    /// A key that orders absolute values: zero first, then by the first digit's place, then digits.
    fn magnitude(&self) -> (bool, i64, &[u8]) {
        let first_place = length(&self.digits) + self.exponent;
        (!self.digits.is_empty(), first_place, &self.digits)
    }

    /// Multiplies the digits by `factor`, and adds `carry` to the last.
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

    /// Gives each value one form, so that equal values are equal structs.
    fn trim_zeros(&mut self) {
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
        let smallest = i64::from(SMALLEST_EXPONENT);
        if let Ok(excess @ 1..) = usize::try_from(smallest - self.exponent) {
            self.digits
                .truncate(self.digits.len().saturating_sub(excess));
            self.exponent = smallest;
            // The last digit is never zero, so something was cut off.
            self.multiply_add(1, 1);
            self.trim_zeros();
        }
    }

    fn cap_at(&mut self, cap: Self) {
        if self.magnitude() > cap.magnitude() {
            self.digits = cap.digits;
            self.exponent = cap.exponent;
        }
    }
}

fn length(digits: &[u8]) -> i64 {
    i64::try_from(digits.len()).expect("a slice's length fits an isize")
}

impl FromStr for Quantity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let written = Written::read(text)?;
        let digits = written.whole.bytes().chain(written.fraction.bytes());
        let mut quantity = Self {
            is_negative: written.is_negative,
            digits: digits.map(|digit| digit - b'0').collect(),
            exponent: -length(written.fraction.as_bytes()),
        };
        match written.suffix {
            Suffix::PowerOfTen(power) => quantity.exponent += i64::from(power),
            Suffix::PowerOf1024(power) => (0..power).for_each(|_| quantity.multiply_add(1024, 0)),
        }
        quantity.trim_zeros();
        quantity.round_away_from_zero();
        if matches!(written.suffix, Suffix::PowerOf1024(_)) {
            quantity.cap_at(Self::literal(BINARY_CAP));
        }
        Ok(quantity)
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.is_negative, other.is_negative) {
            (false, false) => self.magnitude().cmp(&other.magnitude()),
            (true, true) => other.magnitude().cmp(&self.magnitude()),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
        }
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn reads_missing_digits_as_zero_where_go_does() {
        for text in ["+", "-", ".", "G", ".Ti", "e3", "-e-9"] {
            assert_eq!(text.parse(), Ok(Quantity::default()), "{text}");
        }
        for text in ["", "Pi", ".Ei", "e-10", "e", "K"] {
            assert_eq!(text.parse::<Quantity>(), Err(ParseError), "{text}");
        }
    }

    #[test]
    fn an_exponent_that_would_occupy_go_is_unfit() {
        assert!(is_fit_for_go(&to_raw_value("1e-100000").unwrap()));
        assert!(!is_fit_for_go(&to_raw_value("1e-999999999").unwrap()));
    }
}
