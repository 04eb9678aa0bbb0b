//! The number that a quantity stands for. `operon test` is built from this file too, so it can use nothing else of
//! this crate.

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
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

/// In cores or bytes. It may be negative.
pub fn parse(text: &str) -> Option<f64> {
    let (number, scale) = split_unit(text).unwrap_or((text, 1.0));
    Some(number.parse::<f64>().ok()? * scale).filter(|amount| amount.is_finite())
}

/// The text before the unit, and what the unit multiplies it by.
pub fn split_unit(text: &str) -> Option<(&str, f64)> {
    SUFFIXES.iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn an_amount_may_have_a_sign_a_unit_or_an_exponent() {
        assert_eq!(["-250m", "+1.5Ki", "1E", "1E3"].map(parse), [-0.25, 1536.0, 1e18, 1e3].map(Some));
        assert_eq!(["", "Mi", "1K", "inf", "1e999"].map(parse), [None; 5]);
    }
}
