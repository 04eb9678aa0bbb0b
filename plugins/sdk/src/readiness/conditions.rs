//! Reads the conditions in a status.

use serde_json::Value;

use crate::Verdict;

pub const UNSEEN: &str = "Its controller hasn't seen the latest change";

pub fn unseen() -> Verdict {
    Verdict::progressing("WaitingForController", UNSEEN)
}

/// The wait for the first of these conditions that doesn't hold for the object's latest generation. `status` is the
/// object's, or a part of it that has conditions.
pub fn awaited(object: &Value, status: &Value, names: &[&str]) -> Option<Verdict> {
    names.iter().find_map(|name| match condition(status, name) {
        None => Some(Verdict::progressing("WaitingForController", format!("It has no {name} condition yet"))),
        Some(found) if is_outdated(object, found) => Some(unseen()),
        Some(found) if found["status"] != "True" => Some(Verdict::progressing("WaitingForChild", message(found))),
        Some(_) => None,
    })
}

/// Generations start at 1, so a 0 comes from a controller that doesn't keep track.
pub fn is_outdated(object: &Value, condition: &Value) -> bool {
    let latest = object["metadata"]["generation"].as_i64().unwrap_or(0);
    condition["observedGeneration"].as_i64().is_some_and(|seen| 0 < seen && seen < latest)
}

pub fn condition<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    items(&status["conditions"]).iter().find(|condition| condition["type"] == name)
}

pub fn holding<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    condition(status, name).filter(|condition| condition["status"] == "True")
}

/// The reason stands in for a message that is missing.
pub fn message(condition: &Value) -> &str {
    Some(text(&condition["message"])).filter(|said| !said.is_empty()).unwrap_or(text(&condition["reason"]))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
