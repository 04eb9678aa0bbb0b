//! Objects as YAML.

use anyhow::Result;
use serde_json::Value;

pub fn to_yaml(value: &Value) -> Result<String> {
    // Folding would break long lines, which then neither grep nor diff well.
    let options = serde_saphyr::ser_options! { min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(value, options)?)
}
