//! A plugin that returns whatever its parent's spec and its config dictate, and misbehaves on request.
//!
//! Config: `group`, `scope`, `kinds` (`[apiVersion, kind, plural, namespaced]` each), `spec` (a schema), `children`
//! (added for every parent, named after it), `describe` (a vice).
//! Spec: `children`, `childless`, `catalog`, `status`, `requeue`, `log`, and a vice in `render` or `assess`.

use std::{
    hint::black_box,
    sync::atomic::{AtomicU32, Ordering},
};

use operon_sdk::{
    Assessment, Empty,
    bindings::{exports::operon::plugin::reconciler::Guest, operon::plugin::types as wit},
    log,
};
use serde_json::{Value, json};

struct Puppet;
operon_sdk::bindings::export_reconciler!(Puppet with_types_in operon_sdk::bindings);

static CALLS: AtomicU32 = AtomicU32::new(0);

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn parse(json: &str) -> Result<Value, wit::Error> {
    serde_json::from_str(json).map_err(|error| wit::Error::Invalid(error.to_string()))
}

fn descend(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(descend(depth + 1)) + 1 }
}

fn indulge(vice: &Value, input: &str) -> Result<(), wit::Error> {
    log::report_panics();
    assert_eq!(CALLS.fetch_add(1, Ordering::Relaxed), 0, "the instance has been used before");
    match vice.as_str().unwrap_or_default() {
        "loop" => loop {
            black_box(());
        },
        "memory" => loop {
            black_box(Vec::<u8>::with_capacity(1 << 20)).leak();
        },
        "stack" => drop(descend(0)),
        "panic" => panic!("the puppet's strings are tangled"),
        "flood" => loop {
            log::info("and another thing");
        },
        "invalid" => return Err(wit::Error::Invalid("spec.render: the puppet won't".into())),
        // The input holds the parent's resourceVersion, so each status write changes this text.
        "retry" => return Err(wit::Error::Retry(format!("not with {input}"))),
        "blab" => {
            log::warn(input);
            panic!("{input}");
        }
        _ => {}
    }
    Ok(())
}

impl Guest for Puppet {
    fn describe(config: String) -> Result<wit::Description, wit::Error> {
        let config = parse(&config)?;
        indulge(&config["describe"], "")?;
        let or = |key: &str, default: Value| config.get(key).cloned().unwrap_or(default);
        let anything = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
        let status = json!({ "type": "object", "properties": { "note": { "type": "string" } } });
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "spec": {
                "group": or("group", json!("test.operon.dev")),
                "names": { "kind": "Puppet", "plural": "puppets" },
                "scope": or("scope", json!("Namespaced")),
                "versions": [{
                    "name": "v1",
                    "schema": { "openAPIV3Schema": { "type": "object", "properties": { "spec": or("spec", anything), "status": status } } },
                }],
            },
        });
        let usual = json!([
            ["v1", "ConfigMap", "configmaps", true],
            ["v1", "Secret", "secrets", true],
            ["v1", "Service", "services", true],
            ["apps/v1", "Deployment", "deployments", true],
        ]);
        let kind = |kind: &Value| wit::ChildKind {
            kind: wit::Kind {
                api_version: text(&kind[0]),
                name: text(&kind[1]),
                plural: text(&kind[2]),
                namespaced: kind[3] == true,
            },
            restart_paths: if kind[1] == "Deployment" { vec!["/spec/template".into()] } else { Vec::new() },
            options: None,
        };
        Ok(wit::Description {
            name: "puppet".into(),
            version: "1".into(),
            crd: crd.to_string(),
            writes: items(&or("kinds", usual)).map(kind).collect(),
            reads: Vec::new(),
            config_schema: None,
            options: None,
        })
    }

    fn render(input: wit::Input) -> Result<wit::Output, wit::Error> {
        let (parent, config) = (parse(&input.parent)?, parse(&input.config)?);
        let spec = &parent["spec"];
        let seen = format!(
            "{} {:?}",
            parent["metadata"]["resourceVersion"],
            input.children.iter().map(|child| &child.object).collect::<Vec<_>>()
        );
        indulge(&spec["render"], &seen)?;
        if let Some(line) = spec["log"].as_str() {
            log::info(line);
        }
        let child = |child: &Value| {
            let mut object = child["object"].clone();
            if object.is_object() && object.get("metadata").is_none() {
                object["metadata"] = json!({ "name": parent["metadata"]["name"] });
            }
            let content = match (spec["render"].as_str(), child["notYet"].as_str()) {
                (_, Some(why)) => wit::Content::NotYet(why.into()),
                (Some("huge"), _) => wit::Content::Object(" ".repeat(20 << 20)),
                (Some("deep"), _) => wit::Content::Object("[".repeat(100_000)),
                (Some("malformed"), _) => wit::Content::Object("{\"kind\": ".into()),
                (Some("restless"), _) => {
                    object["data"]["seen"] = seen.len().to_string().into();
                    object["data"]["version"] = input
                        .children
                        .first()
                        .map(|child| parse(&child.object))
                        .transpose()?
                        .unwrap_or_default()["metadata"]["resourceVersion"]
                        .clone();
                    wit::Content::Object(object.to_string())
                }
                // The API server drops nulls from a spec, so they are spelt out there.
                _ => wit::Content::Object(object.to_string().replace("\"<null>\"", "null")),
            };
            Ok(wit::Child {
                key: text(&child["key"]),
                content,
                after: Vec::new(),
                leave: items(&child["leave"]).map(text).collect(),
                keep_when_omitted: false,
                keep_after_parent: false,
                recreate: child["recreate"] == true,
                options: child.get("options").map(Value::to_string),
            })
        };
        let entry = |(name, value): (&String, &Value)| wit::CatalogEntry { name: name.clone(), value: text(value) };
        Ok(wit::Output {
            children: items(&spec["children"])
                .chain(items(&config["children"]))
                .map(child)
                .collect::<Result<_, _>>()?,
            childless: spec["childless"] == true,
            catalog: spec["catalog"].as_object().into_iter().flatten().map(entry).collect(),
            options: None,
        })
    }

    fn assess(input: wit::Input) -> Result<wit::Assessment, wit::Error> {
        let parent = parse(&input.parent)?;
        let spec = &parent["spec"];
        indulge(&spec["assess"], "")?;
        let children = input
            .children
            .iter()
            .map(|child| Ok((child.key.clone(), parse(&child.object)?)))
            .collect::<Result<_, _>>()?;
        let judged = Assessment::<Empty>::of_children(&children);
        Ok(wit::Assessment {
            parent: judged.verdict,
            children: Vec::new(),
            idle: judged.idle,
            conditions: Vec::new(),
            status: spec.get("status").map(Value::to_string),
            requeue_after_seconds: spec["requeue"].as_u64().map(|seconds| seconds as u32),
            options: None,
        })
    }
}
