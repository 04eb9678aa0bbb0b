//! Amounts of CPU or memory, as Kubernetes writes them.

mod amount;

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

impl Quantity {
    /// Refuses negative amounts too.
    pub fn parse(text: &str) -> Option<Self> {
        // To Kubernetes an exponent is a suffix as a unit is, and a quantity has only one.
        if amount::split_unit(text).is_some_and(|(number, _)| number.contains(['e', 'E'])) {
            return None;
        }
        amount::parse(text).filter(|amount| *amount >= 0.0).map(|amount| Self { text: text.into(), amount })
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
