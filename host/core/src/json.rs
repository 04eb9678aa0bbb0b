//! Small operations on JSON trees.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// Removes null members at every depth. To the API server a null field is an absent one.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => members.retain(|_, member| {
            drop_nulls(member);
            !member.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Equality that takes `1.0` for `1`, as the API server stores it.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => a == b,
    }
}

/// The member names in an RFC 6901 pointer, or `None` if it isn't one.
pub fn segments(pointer: &str) -> Option<Vec<String>> {
    Some(pointer.strip_prefix('/')?.split('/').map(|name| name.replace("~1", "/").replace("~0", "~")).collect())
}

pub fn get<'a>(value: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, name| value.get(name))
}

/// Sets a member, making the objects on the way. Does nothing if something else is in the way.
pub fn set(value: &mut Value, path: &[String], new: Value) {
    let Some((last, way)) = path.split_last() else { return };
    let holder = way.iter().try_fold(value, |value, name| {
        Some(value.as_object_mut()?.entry(name).or_insert_with(|| Value::Object(Map::new())))
    });
    if let Some(Value::Object(members)) = holder {
        members.insert(last.clone(), new);
    }
}

pub fn remove(value: &mut Value, path: &[String]) -> Option<Value> {
    let (last, way) = path.split_last()?;
    way.iter().try_fold(value, |value, name| value.get_mut(name))?.as_object_mut()?.remove(last)
}

/// The items of an array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of an object; none for anything else.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The text of a string; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Appends the same text as `to_string` gives, without the cost of `fmt`.
pub fn write(value: &Value, out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("a tree has only text for keys, and a Vec takes any write");
}

/// Deserialises with an error that names the field.
pub fn read<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// Whether a tree has more than `limit` levels.
pub fn deeper_than(value: &Value, limit: usize) -> bool {
    let Some(below) = limit.checked_sub(1) else { return true };
    members(value).map(|(_, member)| member).chain(items(value)).any(|inner| deeper_than(inner, below))
}

/// Applies a merge patch, as in RFC 7386.
pub fn merge(value: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else { return *value = patch.clone() };
    if !value.is_object() {
        *value = Value::Object(Map::new());
    }
    for (name, member) in patch {
        match value.as_object_mut() {
            Some(members) if member.is_null() => drop(members.remove(name)),
            _ => merge(&mut value[name], member),
        }
    }
}
