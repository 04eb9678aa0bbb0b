//! Rust types as the structural schemas that a CustomResourceDefinition takes.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value};

pub(crate) fn of<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

fn make_structural(schema: &mut Value) {
    // `true`, or an object with no type, is JSON Schema for "anything".
    if schema.is_boolean() {
        *schema = Value::Object(Map::new());
    }
    let Value::Object(node) = schema else { return };
    node.retain(|key, value| match key.as_str() {
        "$schema" | "title" => false,
        "default" => !value.is_null(),
        "description" => value != "",
        // The API server prunes unknown fields, and refuses `false` beside `properties`.
        "additionalProperties" => value != false,
        // It warns of Rust's other integer formats.
        "format" => !matches!(
            value.as_str(),
            Some("int" | "int8" | "int16" | "uint" | "uint8" | "uint16" | "uint32" | "uint64")
        ),
        _ => true,
    });
    drop_null(node);
    fold_documented_enum(node);
    if !node.contains_key("type") && !node.contains_key("x-kubernetes-int-or-string") {
        node.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    if node.get("additionalProperties").is_some_and(Value::is_boolean) {
        node.remove("additionalProperties");
        node.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (key, value) in node {
        match (key.as_str(), value) {
            ("items" | "additionalProperties", inner) => make_structural(inner),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(make_structural),
            _ => {}
        }
    }
}

/// In Kubernetes an `Option` is a field that may be absent, not one that may be null.
fn drop_null(node: &mut Map<String, Value>) {
    if let Some(Value::Array(choices)) = node.get("anyOf")
        && let [Value::Object(some), none] = choices.as_slice()
        && none["type"] == "null"
    {
        let some = some.clone();
        node.remove("anyOf");
        for (key, value) in some {
            node.entry(key).or_insert(value);
        }
    }
    if let Some(Value::Array(types)) = node.get("type") {
        let only = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
        node.insert("type".into(), only);
    }
    if let Some(Value::Array(values)) = node.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
}

/// An enum whose variants have doc comments arrives as a `oneOf`, which can't carry a type in a structural schema.
fn fold_documented_enum(node: &mut Map<String, Value>) {
    let Some(Value::Array(choices)) = node.get("oneOf") else { return };
    if !choices.iter().all(|choice| choice["type"] == "string") {
        return;
    }
    let names =
        choices.iter().flat_map(|choice| choice["enum"].as_array().into_iter().flatten().chain(choice.get("const")));
    let names = names.cloned().collect();
    node.remove("oneOf");
    node.insert("type".into(), "string".into());
    node.insert("enum".into(), names);
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn options_enums_and_free_form_values_become_structural() {
        #[derive(serde::Serialize, JsonSchema)]
        enum Size {
            /// Documented.
            Small,
            Large,
        }
        #[derive(serde::Serialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        struct Spec {
            title: Option<u8>,
            size: Option<Size>,
            extra: Value,
            bag: Map<String, Value>,
        }
        let schema = of::<Spec>();
        let names = serde_json::to_value([Size::Large, Size::Small]).unwrap();
        assert_eq!(schema["properties"]["title"], json!({ "type": "integer", "minimum": 0, "maximum": 255 }));
        assert_eq!(schema["properties"]["size"], json!({ "type": "string", "enum": names }));
        assert_eq!(schema["properties"]["extra"], json!({ "x-kubernetes-preserve-unknown-fields": true }));
        assert_eq!(
            schema["properties"]["bag"],
            json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
        );
        assert_eq!(schema.get("additionalProperties"), None);
    }
}
