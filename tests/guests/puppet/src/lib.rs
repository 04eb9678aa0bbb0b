//! A plugin that returns whatever its parent's spec and its config dictate, and misbehaves on request.
//!
//! Config: `group`, `scope`, `kinds` (`[apiVersion, kind, plural, namespaced]` each), `spec` (a schema), `children`
//! (added for every parent, named after it), `describe` (a vice), `reads` (as `kinds`), `generates`, `finalizes`,
//! `options`.
//! Spec: `children`, `childless`, `catalog`, `status`, `requeue`, `log`, `reads`, `secrets`, `finalize` (children),
//! `options` (the output's), `assessOptions`, and a vice in `render`, `assess` or `cleanup`. In a child, `<secret>` is the
//! first secret, `<related>` the data read, and `<health>` how the children are doing. In the status and in the name of
//! a read, `<observed>` is the generation that the parent's own status gives, and `<note>` its note.

use std::{
    hint::black_box,
    sync::atomic::{AtomicU32, Ordering},
};

use operon_sdk::{
    Assessment, Empty, Verdict,
    bindings::{
        exports::operon::plugin::{dependencies, finalizer, reconciler::Guest},
        operon::plugin::types as wit,
    },
    log,
};
use serde_json::{Value, json};

struct Puppet;
operon_sdk::bindings::export_guest!(Puppet with_types_in operon_sdk::bindings);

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

fn with_status(words: &str, parent: &Value) -> String {
    let status = &parent["status"];
    words.replace("<observed>", &status["observedGeneration"].to_string()).replace("<note>", &text(&status["note"]))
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

fn child(child: &Value, parent: &Value, input: &wit::Input, seen: &str) -> Result<wit::Child, wit::Error> {
    let spec = &parent["spec"];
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
        _ => {
            let secret = input.secrets.first().map_or("", |secret| &secret.value);
            let related = input
                .related
                .iter()
                .flat_map(|found| &found.objects)
                .map(|object| Ok(text(&parse(object)?["data"]["key"])));
            let related = related.collect::<Result<Vec<_>, _>>()?.join(",");
            wit::Content::Object(
                object
                    .to_string()
                    .replace("\"<null>\"", "null")
                    .replace("<secret>", secret)
                    .replace("<related>", &related)
                    .replace("<health>", &judge(input, |_| true)?.verdict.reason),
            )
        }
    };
    Ok(wit::Child {
        key: text(&child["key"]),
        content,
        after: items(&child["after"]).map(text).collect(),
        leave: items(&child["leave"]).map(text).collect(),
        keep_when_omitted: child["keepWhenOmitted"] == true,
        keep_after_parent: child["keepAfterParent"] == true,
        keep_until_finalized: child["keepUntilFinalized"] == true,
        recreate: child["recreate"] == true,
        options: child.get("options").map(Value::to_string),
    })
}

fn judge(input: &wit::Input, keep: impl Fn(&str) -> bool) -> Result<Assessment<Empty>, wit::Error> {
    let kept = input.children.iter().filter(|child| keep(&child.key));
    Ok(Assessment::of_children(
        &kept.map(|child| Ok((child.key.clone(), parse(&child.object)?))).collect::<Result<_, _>>()?,
    ))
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
            reads: items(&config["reads"]).map(|read| kind(read).kind).collect(),
            generates_secrets: config["generates"] == true,
            finalizes: config["finalizes"] == true,
            config_schema: None,
            options: config.get("options").map(Value::to_string),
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
        let child = |wanted| child(wanted, &parent, &input, &seen);
        let entry = |(name, value): (&String, &Value)| wit::CatalogEntry { name: name.clone(), value: text(value) };
        Ok(wit::Output {
            children: items(&spec["children"])
                .chain(items(&config["children"]))
                .map(child)
                .collect::<Result<_, _>>()?,
            childless: spec["childless"] == true,
            catalog: spec["catalog"].as_object().into_iter().flatten().map(entry).collect(),
            options: spec.get("options").map(Value::to_string),
        })
    }

    fn assess(input: wit::Input) -> Result<wit::Assessment, wit::Error> {
        let parent = parse(&input.parent)?;
        let spec = &parent["spec"];
        indulge(&spec["assess"], "")?;
        let judged = judge(&input, |_| true)?;
        Ok(wit::Assessment {
            parent: judged.verdict,
            children: judged.children.into_iter().map(|(key, verdict)| wit::ChildVerdict { key, verdict }).collect(),
            idle: judged.idle,
            conditions: Vec::new(),
            status: spec.get("status").map(|status| with_status(&status.to_string(), &parent)),
            requeue_after_seconds: spec["requeue"].as_u64().map(|seconds| seconds as u32),
            options: spec.get("assessOptions").map(Value::to_string),
        })
    }
}

impl dependencies::Guest for Puppet {
    fn needs(parent: String, _: String, _: String) -> Result<dependencies::Requests, wit::Error> {
        let parent = parse(&parent)?;
        let spec = &parent["spec"];
        let object = |(at, read): (usize, &Value)| dependencies::ObjectRequest {
            key: at.to_string(),
            api_version: "v1".into(),
            kind: text(&read["kind"]),
            namespace: read.get("namespace").map(text),
            selection: match read.get("labels") {
                Some(labels) => dependencies::Selection::Labels(text(labels)),
                None => dependencies::Selection::Name(with_status(&text(&read["name"]), &parent)),
            },
            options: None,
        };
        let secret = |secret: &Value| dependencies::SecretRequest {
            name: text(&secret["name"]),
            length: 24,
            alphabet: None,
            keep_after_parent: secret["keep"] == true,
            options: None,
        };
        Ok(dependencies::Requests {
            objects: items(&spec["reads"]).enumerate().map(object).collect(),
            secrets: items(&spec["secrets"]).map(secret).collect(),
            options: None,
        })
    }
}

impl finalizer::Guest for Puppet {
    fn finalize(input: wit::Input) -> Result<finalizer::Cleanup, wit::Error> {
        let parent = parse(&input.parent)?;
        indulge(&parent["spec"]["cleanup"], "")?;
        let children = items(&parent["spec"]["finalize"]).map(|wanted| child(wanted, &parent, &input, ""));
        let children = children.collect::<Result<Vec<_>, _>>()?;
        let judged = judge(&input, |key| children.iter().any(|child| child.key == key))?;
        let starting = Verdict::progressing("Finalizing", "Its children are being created");
        let verdict = if judged.children.len() < children.len() { starting } else { judged.verdict };
        Ok(finalizer::Cleanup { children, verdict, status: None, requeue_after_seconds: None, options: None })
    }
}
