//! Quantities, such as `500m` and `1Gi`, as near as a float comes to them.

/// Each suffix, and what it multiplies by.
const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", 1_024.0),
    ("Mi", 1_048_576.0),
    ("Gi", 1_073_741_824.0),
    ("Ti", 1_099_511_627_776.0),
    ("Pi", 1_125_899_906_842_624.0),
    ("Ei", 1_152_921_504_606_846_976.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// None if the text is no quantity.
pub fn amount(quantity: &str) -> Option<f64> {
    let (digits, factor) = SUFFIXES
        .iter()
        .find_map(|(suffix, factor)| Some((quantity.strip_suffix(suffix)?, *factor)))
        .unwrap_or((quantity, 1.0));
    // Rust also reads the words for infinity and for no number.
    let number = digits.parse::<f64>().ok().filter(|it| it.is_finite())?;
    Some(number * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_suffixes_and_exponents_and_no_words() {
        assert_eq!(amount("1.5Ki"), Some(1536.0));
        assert_eq!(amount("2E"), amount("2E18"));
        assert_eq!(["inf", "1h", ""].map(amount), [None; 3]);
    }
}
