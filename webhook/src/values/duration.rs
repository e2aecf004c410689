//! Durations such as `1h30m`, as Go's `time.ParseDuration` reads them.

/// Whether Go can read `text` as a duration, which is a 64-bit count of nanoseconds.
pub fn is_valid(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let most = if text.starts_with('-') {
        i64::MIN.unsigned_abs()
    } else {
        i64::MAX.unsigned_abs()
    };
    unsigned == "0" || nanoseconds(unsigned).is_some_and(|length| length <= most.into())
}

/// Adds up one or more terms, each of which is a number and a unit.
fn nanoseconds(mut rest: &str) -> Option<u128> {
    let mut sum = 0_u128;
    loop {
        let (number, after) = rest.split_at(rest.find(|letter| !is_numeric(letter))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        sum = sum.checked_add(term(number, unit)?)?;
        if after.is_empty() {
            return Some(sum);
        }
        rest = after;
    }
}

fn is_numeric(letter: char) -> bool {
    letter.is_ascii_digit() || letter == '.'
}

fn term(number: &str, unit: &str) -> Option<u128> {
    /// Further decimals of an hour are far below a nanosecond.
    const DECIMALS: usize = 18;
    const ONE: u128 = 1_000_000_000_000_000_000;

    let unit: u128 = match unit {
        "ns" => 1,
        // The second is the micro sign, and the third the Greek letter.
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let whole: u64 = format!("0{whole}").parse().ok()?;
    let fraction: u128 = format!("{fraction:0<DECIMALS$.DECIMALS$}").parse().ok()?;
    Some(u128::from(whole) * unit + fraction * unit / ONE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_what_go_does() {
        for text in [
            "0",
            "-0",
            "+5s",
            "1h30m",
            ".5s",
            "5.s",
            "1µs",
            "-9223372036854775808ns",
        ] {
            assert!(is_valid(text), "{text}");
        }
        assert!(is_valid("2562047h47m16.854775807s"));
    }

    #[test]
    fn rejects_what_go_does() {
        for text in [
            "", "-", "5", "00", "1d", "s", ".s", "1.2.3s", "1h5", " 1s", "1s-1s",
        ] {
            assert!(!is_valid(text), "{text}");
        }
        assert!(!is_valid("2562047h47m16.854775808s"));
    }
}
