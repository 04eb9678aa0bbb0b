//! Unquoted text in YAML. The `operon` command is built from this file too, so it can use nothing else of this crate.

use serde_json::Value;

/// What kubectl makes of unquoted text, by YAML 1.1.
pub fn read(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let digits =
        digits.starts_with(|first: char| first.is_ascii_digit() || first == '.').then(|| digits.replace('_', ""))?;
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)].into_iter();
    let whole = prefixed.filter_map(|(prefix, radix)| {
        u64::from_str_radix(digits.strip_prefix(prefix).filter(|rest| !rest.starts_with('+'))?, radix).ok()
    });
    match whole.into_iter().next().and_then(|whole| i64::try_from(whole).ok()) {
        Some(whole) => Some((sign * whole).into()),
        None => {
            digits.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| (sign as f64 * number).into())
        }
    }
}
