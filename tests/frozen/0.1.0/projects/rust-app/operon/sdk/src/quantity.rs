//! Amounts of CPU or memory, as Kubernetes writes them.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;

/// An amount such as `250m` or `128Mi`. It is written out as it was given.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Quantity {
    text: String,
    #[serde(skip)]
    amount: f64,
}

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

impl Quantity {
    /// Refuses negative amounts too.
    pub fn parse(text: &str) -> Option<Self> {
        let suffixed = SUFFIXES.iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)));
        let (number, scale) = suffixed.unwrap_or((text, 1.0));
        if suffixed.is_some() && number.contains(['e', 'E']) {
            return None;
        }
        let amount = number.parse::<f64>().ok()? * scale;
        (amount.is_finite() && amount >= 0.0).then(|| Self { text: text.into(), amount })
    }

    /// In cores or bytes.
    pub fn amount(&self) -> f64 {
        self.amount
    }

    pub fn exceeds(&self, other: &Self) -> bool {
        self.amount > other.amount
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        Self::parse(&text)
            .ok_or_else(|| D::Error::custom(format_args!("`{text}` isn't an amount such as 250m or 128Mi")))
    }
}

impl JsonSchema for Quantity {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "pattern": r"^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_compare_across_units() {
        let ascending = ["50m", "0.5", "1", "1e3", "1Ki", "128M", "128Mi", "1G", "1Gi", "1E"];
        for pair in ascending.map(|text| Quantity::parse(text).unwrap()).windows(2) {
            assert!(pair[1].exceeds(&pair[0]) && !pair[0].exceeds(&pair[1]), "{pair:?}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "Mi", "128MB", "-1", "inf", "NaN", "1 Gi", "1e3Mi"] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
