//! Members of a config that are too large for a Plugin, such as a chart.
//!
//! The Plugin has `{ "operon.dev/stored": "sha256:…" }` there, so the bytes are part of the revision. They are in the
//! store, and the plugin is given them in base64.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value, json};

use crate::digest::Digest;

const KEY: &str = "operon.dev/stored";
/// Every call is given them, within its own limit of memory.
pub const MAX_BYTES: usize = 8 << 20;

pub fn reference(bytes: &[u8]) -> Value {
    json!({ KEY: Digest::of(bytes) })
}

/// The members that are references.
pub fn parts(config: &Map<String, Value>) -> Vec<(String, Digest)> {
    let digest = |member: &Value| Digest::try_from(member.get(KEY)?.as_str()?.to_owned()).ok();
    config.iter().filter_map(|(name, member)| Some((name.clone(), digest(member)?))).collect()
}

/// What the plugin is given in a reference's place.
pub fn inline(bytes: &[u8]) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}
