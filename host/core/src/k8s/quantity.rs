//! Amounts such as `250m` or `128Mi`, read as the SDK reads them.

#[path = "../../../../plugins/sdk/src/quantity/amount.rs"]
mod amount;

use serde_json::Value;

/// In cores or bytes.
pub fn quantity(value: &Value) -> Option<f64> {
    value.as_str().map_or_else(|| value.as_f64(), amount::parse)
}
