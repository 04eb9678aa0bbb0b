//! Rolls the pods when a ConfigMap or a Secret that gives them variables changes.
//!
//! The pod template carries an HMAC of their content under a key that is generated for each app. So whoever can read
//! a pod can't test guesses at a Secret, and a restore from a backup changes no template.

use hmac::{Hmac, Mac};
use operon_sdk::{Error, Kind, Needs, Secret, Selection, Value};
use sha2::Sha256;

use crate::{App, items, members};

pub const ANNOTATION: &str = "apps.operon.dev/config";
const KEY: &str = "config-key";

/// Each source's kind and name, and the reference to it.
fn sources(app: &App) -> Vec<(Kind, &str, &Value)> {
    let all = items(&app.spec.env_from).iter().chain(members(&app.spec.env_value_from).map(|(_, source)| source));
    let references = all.flat_map(members).filter(|_| app.config.restart_on_change);
    let kind = |field: &str| if field.starts_with("secret") { Kind::SECRET } else { Kind::CONFIG_MAP };
    references.filter_map(|(field, to)| Some((kind(field), to["name"].as_str()?, to))).collect()
}

fn request(kind: &Kind, name: &str) -> String {
    format!("{}/{name}", if *kind == Kind::SECRET { "secret" } else { "config" })
}

pub fn needs(app: &App) -> Needs {
    let (mut needs, mut asked) = (Needs::new(), Vec::new());
    for (kind, name, _) in sources(app) {
        let key = request(&kind, name);
        if !asked.contains(&key) {
            needs = needs.objects(&key, kind, Selection::name(name));
            asked.push(key);
        }
    }
    if asked.is_empty() { needs } else { needs.secret(Secret::new(KEY, 43)) }
}

pub fn mark(app: &App) -> Result<Option<String>, Error> {
    let mut content = String::new();
    for (kind, name, reference) in sources(app) {
        let found = app.related(&request(&kind, name))?.first();
        // New pods couldn't start without it, so the ones that run are left alone until it is back.
        if found.is_none() && reference["optional"] != true {
            return Ok(app.child("deployment")["spec"]["template"]["metadata"]["annotations"][ANNOTATION]
                .as_str()
                .map(String::from));
        }
        let data = found.map_or(&Value::Null, |found| &found["data"]);
        content += &reference["key"].as_str().map_or(data, |key| &data[key]).to_string();
    }
    if content.is_empty() {
        return Ok(None);
    }
    let mut mac =
        Hmac::<Sha256>::new_from_slice(app.secret(KEY)?.as_bytes()).map_err(|error| Error::Retry(error.to_string()))?;
    mac.update(content.as_bytes());
    Ok(Some(format!("{:.32x}", mac.finalize().into_bytes())))
}
