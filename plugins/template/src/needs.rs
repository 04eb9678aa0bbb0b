//! The config's `reads` and `secrets`.

use std::collections::BTreeMap;

use operon_sdk::{Input, Needs, Secret, Selection, Value};

use crate::{
    Template,
    config::Config,
    describe::read_kind,
    engine::{Engine, Fault, Scope, from_json},
};

pub fn ask(engine: &Engine, scope: &Scope, config: &Config) -> Result<Needs, Fault> {
    let mut needs = Needs::new();
    for (key, read) in &config.reads {
        let place = |field: &str| format!("reads.{key}.{field}");
        if !read.when.as_ref().map_or(Ok(true), |when| engine.is_true(&place("when"), when, scope))? {
            continue;
        }
        let text = |field: &str, expression: &str| match engine.evaluate(&place(field), expression, scope)? {
            Value::String(text) => Ok(text),
            Value::Object(labels) if field == "selector" => selector(&labels),
            _ => Err(Fault::Mistake(format!("{}: it must give text", place(field)))),
        };
        let mut selection = match (&read.name, &read.selector) {
            (Some(name), _) => Selection::name(&text("name", name)?),
            (_, selector) => Selection::labels(&text("selector", selector.as_deref().unwrap_or_default())?),
        };
        if let Some(namespace) = &read.namespace {
            selection = selection.in_namespace(&text("namespace", namespace)?);
        }
        needs = needs.objects(key, read_kind(read), selection);
    }
    for (name, wanted) in &config.secrets {
        let text = Secret::new(name, wanted.length.unwrap_or(32));
        let secret = wanted.rsa_bits.map_or(text, |bits| Secret::rsa(name, bits));
        let secret = wanted.alphabet.iter().fold(secret, |secret, alphabet| secret.alphabet(alphabet));
        needs = needs.secret(if wanted.keep_after_parent { secret.keep_after_parent() } else { secret });
    }
    Ok(needs)
}

/// From a map of labels, or a LabelSelector. No value in it can add a term of its own.
fn selector(given: &serde_json::Map<String, Value>) -> Result<String, Fault> {
    let plain = |value: &Value| {
        let text = value
            .as_str()
            .filter(|text| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte)));
        text.map(String::from)
            .ok_or_else(|| Fault::Refusal(format!("`{value}` in a selector can't be a label, or its value")))
    };
    let mut terms = Vec::new();
    for (key, value) in given {
        match (key.as_str(), value) {
            ("matchLabels", Value::Object(labels)) => terms.push(selector(labels)?),
            ("matchExpressions", Value::Array(expressions)) => {
                for expression in expressions {
                    let (key, values) =
                        (plain(&expression["key"])?, expression["values"].as_array().into_iter().flatten());
                    let values = values.map(plain).collect::<Result<Vec<_>, _>>()?.join(",");
                    terms.push(match plain(&expression["operator"])?.as_str() {
                        "Exists" => key,
                        "DoesNotExist" => format!("!{key}"),
                        operator => format!("{key} {} ({values})", operator.to_ascii_lowercase()),
                    });
                }
            }
            _ => terms.push(format!("{}={}", plain(&key.as_str().into())?, plain(value)?)),
        }
    }
    terms.retain(|term| !term.is_empty());
    Ok(terms.join(","))
}

/// Adds the variables `related` and `secrets`.
pub fn add_answers(input: &Input<Template>, scope: &mut Scope) {
    let related = input.config.reads.iter().map(|(key, read)| {
        let found = input.related(key).unwrap_or_default();
        (key, if read.name.is_some() { found.first().cloned().unwrap_or_default() } else { found.into() })
    });
    let secrets = input.config.secrets.keys().filter_map(|name| Some((name, input.secret(name).ok()?)));
    scope.insert("related".into(), from_json(&related.collect::<BTreeMap<_, Value>>()));
    scope.insert("secrets".into(), from_json(&secrets.collect::<BTreeMap<_, _>>()));
}
