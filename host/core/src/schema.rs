//! Structural schemas, as the API server applies them to a custom resource.

use serde_json::Value;

use crate::json::{items, members};

/// Calls `visit` on each schema directly inside this one.
pub(crate) fn each_inner(schema: &mut Value, mut visit: impl FnMut(&mut Value)) {
    for (key, inner) in schema.as_object_mut().into_iter().flatten() {
        match (key.as_str(), inner) {
            ("items" | "additionalProperties", inner) => visit(inner),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(&mut visit),
            _ => {}
        }
    }
}

pub(crate) fn remove_defaults(schema: &mut Value) {
    if let Some(node) = schema.as_object_mut() {
        node.remove("default");
    }
    each_inner(schema, remove_defaults);
}

fn member_schema<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    schema["properties"].get(name).or_else(|| schema.get("additionalProperties").filter(|inner| inner.is_object()))
}

/// Drops nulls that the schema doesn't allow, then fills in defaults.
pub fn fill_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(object) => {
            object.retain(|name, member| {
                !member.is_null() || member_schema(schema, name).is_none_or(|inner| inner["nullable"] == true)
            });
            for (name, property) in members(&schema["properties"]) {
                if let Some(default) = property.get("default") {
                    object.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, member) in object {
                fill_defaults(member, member_schema(schema, name).unwrap_or(&Value::Null));
            }
        }
        Value::Array(list) => list.iter_mut().for_each(|item| fill_defaults(item, &schema["items"])),
        _ => {}
    }
}

/// The faults of a custom resource, each with its field. Patterns and CEL rules are left to the API server.
pub fn faults(object: &Value, schema: &Value) -> Vec<String> {
    let mut content = object.clone();
    if let Some(content) = content.as_object_mut() {
        content.retain(|name, _| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata" | "status"));
    }
    let mut found = Vec::new();
    check(&content, schema, "", &mut found);
    found
}

fn check(value: &Value, schema: &Value, path: &str, found: &mut Vec<String>) {
    if value.is_null() && schema["nullable"] == true {
        return;
    }
    if let Some(fault) = type_fault(value, schema).or_else(|| bound_fault(value, schema)) {
        return found.push(format!("{path}: {fault}"));
    }
    let field = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    for name in items(&schema["required"]).iter().filter_map(Value::as_str) {
        if value.get(name).is_none() {
            found.push(format!("{}: is required", field(name)));
        }
    }
    for (name, member) in members(value) {
        match member_schema(schema, name) {
            Some(inner) => check(member, inner, &field(name), found),
            None if schema["x-kubernetes-preserve-unknown-fields"] == true => {}
            None => found.push(format!("{}: unknown field", field(name))),
        }
    }
    if let Some(inner) = schema.get("items") {
        for (at, item) in items(value).iter().enumerate() {
            check(item, inner, &format!("{path}[{at}]"), found);
        }
    }
}

fn type_fault(value: &Value, schema: &Value) -> Option<String> {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (fits, wanted) = match schema["type"].as_str() {
        Some("object") => (value.is_object(), "a map"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") if value.is_number() || value.is_boolean() => (false, "a string: put it in quotes"),
        Some("string") => (value.is_string(), "a string"),
        Some("integer") => (is_integer, "a whole number"),
        Some("number") => (value.is_number(), "a number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (is_integer || value.is_string(), "a whole number or a string")
        }
        _ => (true, ""),
    };
    (!fits).then(|| format!("must be {wanted}"))
}

fn bound_fault(value: &Value, schema: &Value) -> Option<String> {
    if schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(value)) {
        return Some(format!("must be one of {}", schema["enum"]));
    }
    let (size, least, most, unit) = match value {
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum", ""),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters long"),
        Value::Array(list) => (list.len() as f64, "minItems", "maxItems", " items long"),
        Value::Object(map) => (map.len() as f64, "minProperties", "maxProperties", " entries long"),
        _ => return None,
    };
    if let Some(least) = schema[least].as_f64().filter(|least| size < *least) {
        return Some(format!("must be at least {least}{unit}"));
    }
    schema[most].as_f64().filter(|most| size > *most).map(|most| format!("must be at most {most}{unit}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schema() -> Value {
        json!({ "type": "object", "properties": { "spec": {
            "type": "object",
            "required": ["image"],
            "properties": {
                "image": { "type": "string" },
                "port": { "type": "integer", "default": 8080, "maximum": 65535 },
                "env": { "type": "object", "additionalProperties": { "type": "string" } },
            },
        } } })
    }

    #[test]
    fn a_null_gets_the_default_or_goes() {
        let mut object = json!({ "spec": { "image": "i", "port": null, "env": null } });
        fill_defaults(&mut object, &schema());
        assert_eq!(object, json!({ "spec": { "image": "i", "port": 8080 } }));
    }

    #[test]
    fn every_fault_names_its_field() {
        let object = json!({ "kind": "K", "spec": { "imgae": "i", "port": 70000, "env": { "DEBUG": true } } });
        assert_eq!(
            faults(&object, &schema()),
            [
                "spec.image: is required",
                "spec.env.DEBUG: must be a string: put it in quotes",
                "spec.imgae: unknown field",
                "spec.port: must be at most 65535",
            ]
        );
    }
}
