//! The list of Kubernetes's own kinds, made from a real API server's OpenAPI documents.

use std::collections::BTreeMap;

use operon_core::json::members;

use crate::harness::*;

#[derive(Default)]
struct Types {
    schemas: BTreeMap<String, Value>,
    entries: BTreeMap<String, Value>,
}

impl Types {
    fn named(&mut self, full: &str) -> String {
        let (schema, name) = (self.schemas[full].clone(), full.rsplitn(4, '.').take(3).collect::<Vec<_>>());
        let name = format!("{}.{}.{}", name[2], name[1], name[0]);
        match name.rsplit('.').next().unwrap() {
            "Quantity" => return "quantity".into(),
            "IntOrString" => return "int-or-string".into(),
            _ if schema.get("properties").is_none() => return self.of(&schema),
            _ => {}
        }
        if !self.entries.contains_key(&name) {
            self.entries.insert(name.clone(), Value::Null);
            let fields = members(&schema["properties"]).map(|(field, inner)| (field.clone(), self.of(inner))).collect();
            self.entries.insert(name.clone(), fields);
        }
        name
    }

    fn of(&mut self, schema: &Value) -> String {
        if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            return self.named(reference.rsplit('/').next().unwrap());
        }
        let keys: Vec<_> = items(&schema["x-kubernetes-list-map-keys"]).iter().map(text).collect();
        match text(&schema["type"]) {
            "array" => format!("[{}]{}", keys.join(","), self.of(&schema["items"])),
            "object" if schema["additionalProperties"].is_object() => {
                format!("{{}}{}", self.of(&schema["additionalProperties"]))
            }
            "string" if schema["format"] == "byte" => "bytes".into(),
            "object" | "" => "any".into(),
            scalar => scalar.into(),
        }
    }
}

#[tokio::test]
async fn generated_kinds_are_the_api_servers() {
    let (world, mut types) = (World::bare().await, Types::default());
    let is_whole = |index: &Value| index["paths"].get("apis/apiextensions.k8s.io/v1").is_some();
    let index = eventually("OpenAPI", async || when(world.api.get_path("/openapi/v3").await.unwrap(), is_whole)).await;
    for (path, _) in members(&index["paths"]).filter(|(path, _)| *path == "api/v1" || path.matches('/').count() == 2) {
        let document = world.api.get_path(&format!("/openapi/v3/{path}")).await.unwrap();
        types
            .schemas
            .extend(members(&document["components"]["schemas"]).map(|(name, schema)| (name.clone(), schema.clone())));
    }
    for (full, schema) in types.schemas.clone() {
        let is_stored = text(&schema["properties"]["metadata"]["allOf"][0]["$ref"]).ends_with(".ObjectMeta");
        for served in items(&schema["x-kubernetes-group-version-kind"]).iter().filter(|_| is_stored) {
            let [group, version, kind] = ["group", "version", "kind"].map(|part| text(&served[part]));
            let name = types.named(&full);
            types.entries.insert(format!("{group}/{version} {kind}").trim_start_matches('/').into(), name.into());
        }
    }
    let lines: Vec<_> = types.entries.iter().map(|(name, entry)| format!("{}:{entry}", json!(name))).collect();
    assert_generated("host/core/src/k8s/builtin.json", &format!("{{\n{}\n}}\n", lines.join(",\n")));
}

#[tokio::test]
async fn generated_plurals_and_scopes_are_the_api_servers() {
    let world = World::bare().await;
    let groups = world.api.get_path("/apis").await.unwrap();
    let versions = items(&groups["groups"]).iter().flat_map(|group| items(&group["versions"]));
    let mut lines = Vec::new();
    for path in versions.map(|version| format!("/apis/{}", text(&version["groupVersion"]))).chain(["/api/v1".into()]) {
        let served = world.api.get_path(&path).await.unwrap();
        for resource in items(&served["resources"]).iter().filter(|one| items(&one["verbs"]).contains(&"watch".into()))
        {
            let scope = if resource["namespaced"] == true { "Namespaced" } else { "Cluster" };
            lines.push(format!(
                "{} {} {} {scope}\n",
                text(&served["groupVersion"]),
                text(&resource["kind"]),
                text(&resource["name"])
            ));
        }
    }
    lines.sort();
    assert_generated("plugins/chart/kinds.txt", &lines.concat());
}
