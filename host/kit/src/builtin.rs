//! The fields and types of Kubernetes's own kinds.
//!
//! builtin.json is made from a real API server's OpenAPI documents, and a scenario fails when the two differ. Each
//! entry is a kind, which names its type, or a type, which lists its fields. A field's type is a scalar's name,
//! another type's, `{}T` for a map, or `[keys]T` for a list whose items differ in those keys.

#[path = "../../../plugins/sdk/src/quantity/amount.rs"]
mod amount;

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use operon_core::{
    json::{items, members, text},
    suggest,
};
use serde_json::Value;

static TYPES: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("builtin.json")).unwrap_or_default());

/// Each unknown field and wrong type, after its path. An object of any other group has none.
pub fn faults(object: &Value) -> Vec<String> {
    let (api_version, kind, mut found) = (text(&object["apiVersion"]), text(&object["kind"]), Vec::new());
    match TYPES[format!("{api_version} {kind}")].as_str() {
        Some(name) => check(object, name, "", &mut found),
        None => {
            let siblings: Vec<_> =
                members(&TYPES).filter_map(|(known, _)| known.strip_prefix(api_version)?.strip_prefix(' ')).collect();
            found.extend(
                (!siblings.is_empty())
                    .then(|| format!("kind: {api_version} has no {kind}{}", suggest::hint(kind, siblings))),
            );
        }
    }
    found
}

pub fn metadata_faults(metadata: &Value) -> Vec<String> {
    let mut found = Vec::new();
    check(metadata, "meta.v1.ObjectMeta", "metadata", &mut found);
    found
}

/// In cores or bytes.
pub(crate) fn quantity(value: &Value) -> Option<f64> {
    value.as_str().map_or_else(|| value.as_f64(), amount::parse)
}

fn check(value: &Value, wanted: &str, path: &str, found: &mut Vec<String>) {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (fits, words) = match wanted {
        _ if value.is_null() => return,
        "any" => return,
        "string" if value.is_number() || value.is_boolean() => (false, "a string: put it in quotes"),
        "string" => (value.is_string(), "a string"),
        "bytes" => {
            (value.as_str().is_some_and(|text| BASE64_STANDARD.decode(text.replace('\n', "")).is_ok()), "base64")
        }
        "integer" => (is_integer, "a whole number"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "true or false"),
        "int-or-string" => (is_integer || value.is_string(), "a whole number or a string"),
        "quantity" => (quantity(value).is_some(), "an amount such as 250m or 128Mi"),
        _ if wanted.starts_with('[') => (value.is_array(), "a list"),
        _ => (value.is_object(), "a map"),
    };
    if !fits {
        return found.push(format!("{path}: must be {words}"));
    }
    if let Some((keys, inner)) = wanted.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        for (at, item) in items(value).iter().enumerate() {
            let is_twin = |earlier: &Value| keys.split(',').all(|key| earlier[key] == item[key]);
            if !keys.is_empty() && items(value)[..at].iter().any(is_twin) {
                found.push(format!("{path}[{at}]: an earlier item has the same {keys}"));
            }
            check(item, inner, &format!("{path}[{at}]"), found);
        }
    }
    for (name, member) in members(value) {
        let field = format!("{path}.{name}");
        let (field, fields) = (field.trim_start_matches('.'), &TYPES[wanted]);
        match wanted.strip_prefix("{}").or(fields[name].as_str()) {
            Some(inner) => check(member, inner, field, found),
            None => found.push(format!(
                "{field}: unknown field{}",
                suggest::hint(name, members(fields).map(|(known, _)| known.as_str()))
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_wrong_types_and_repeated_keys_are_found() {
        let env = json!([{ "name": "A", "value": 1 }, { "name": "A" }]);
        let container =
            json!({ "name": "a", "imgae": "i", "env": env, "resources": { "limits": { "cpu": 1, "memory": "1GB" } } });
        let pod = json!({ "apiVersion": "v1", "kind": "Pod", "spec": { "containers": [container], "volumes": {} } });
        assert_eq!(
            faults(&pod),
            [
                "spec.containers[0].env[0].value: must be a string: put it in quotes",
                "spec.containers[0].env[1]: an earlier item has the same name",
                "spec.containers[0].imgae: unknown field; did you mean `image`?",
                "spec.containers[0].resources.limits.memory: must be an amount such as 250m or 128Mi",
                "spec.volumes: must be a list",
            ]
        );
        assert_eq!(
            faults(&json!({ "apiVersion": "v1", "kind": "Servce" })),
            ["kind: v1 has no Servce; did you mean `Service`?"]
        );
        assert!(faults(&json!({ "apiVersion": "example.com/v1", "kind": "Pod", "anything": 1 })).is_empty());
    }
}
