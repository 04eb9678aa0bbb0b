//! How a CRD may change while objects are stored under it.

use serde_json::Value;

use crate::{
    crd::Crd,
    json::{items, members, text},
    object::Object,
    problem::{Problem, Reason},
    schema,
};

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

/// The CRD to install so that `next` can serve, or why it can't.
///
/// `serving` is the serving revision's own CRD. `installed` may have more, since a field never leaves the installed
/// CRD: the API server would drop it from each object at its next write. For the same reason, going back to a kept
/// revision leaves the installed CRD as it is.
pub fn next_crd(next: &Crd, serving: Option<&Crd>, installed: Option<&Crd>, going_back: bool) -> Result<Crd, Problem> {
    let Some(installed) = installed else { return Ok(next.clone()) };
    let (old, new) = (&installed.kind, &next.kind);
    let mut faults = Vec::new();
    if !old.is(new) || old.name != new.name {
        faults.push(format!(
            "it serves {} ({}) in place of {} ({})",
            new.name,
            new.resource(),
            old.name,
            old.resource()
        ));
    } else if old.namespaced != new.namespaced {
        faults.push("spec.scope changes".into());
    } else if old.version() != new.version() {
        faults.push(format!("the version changes from {} to {}", old.version(), new.version()));
    } else if !going_back {
        let declared = serving.map_or(&Value::Null, Crd::schema);
        compare(installed.schema(), declared, next.schema(), "", &mut faults);
    }
    if !faults.is_empty() {
        return Err(refusal(&faults));
    }
    Ok(if going_back { widened(installed, next.schema()) } else { widened(next, installed.schema()) })
}

/// Refuses a CRD whose tighter bounds or enums a stored object no longer meets.
pub fn check_stored<'a>(
    next: &Crd,
    installed: &Crd,
    parents: impl IntoIterator<Item = &'a Object>,
) -> Result<(), Problem> {
    let faults_under = |crd: &Crd, parent: &Object| {
        let mut value = parent.value();
        schema::fill_defaults(&mut value, crd.schema());
        schema::faults(&value, crd.schema())
    };
    let new_fault = |parent: &Object| {
        let mut faults = faults_under(next, parent);
        if !faults.is_empty() {
            let old = faults_under(installed, parent);
            faults.retain(|fault| !old.contains(fault));
        }
        faults.first().map(|fault| format!("in {}, {fault}", parent.name))
    };
    let faults: Vec<_> = parents.into_iter().filter_map(new_fault).take(3).collect();
    if faults.is_empty() { Ok(()) } else { Err(refusal(&faults)) }
}

fn refusal(faults: &[String]) -> Problem {
    Problem::new(
        Reason::IncompatibleCrd,
        format!("the new CRD would lose or invalidate stored objects: {}", faults.join("; ")),
    )
}

/// `crd`, plus the fields that only `other` has.
pub fn widened(crd: &Crd, other: &Value) -> Crd {
    let mut wide = crd.clone();
    add_missing(wide.schema_mut(), other);
    wide
}

/// The schema of a live CRD in the version that `crd` serves.
pub fn live_schema(crd: &Crd, live: &Object) -> Value {
    let spec = live.part("spec");
    let version = items(&spec["versions"]).iter().find(|version| version["name"] == crd.kind.version());
    version.map(|version| version["schema"]["openAPIV3Schema"].clone()).unwrap_or_default()
}

fn add_missing(schema: &mut Value, other: &Value) {
    if !schema.is_object() || type_of(schema) != type_of(other) {
        return;
    }
    if other[PRESERVE] == true {
        schema[PRESERVE] = true.into();
    }
    for key in ["items", "additionalProperties"] {
        if let Some(inner) = schema.get_mut(key) {
            add_missing(inner, &other[key]);
        }
    }
    if schema.get("additionalProperties").is_some() {
        return;
    }
    for (name, theirs) in members(&other["properties"]) {
        match schema.get_mut("properties").and_then(|ours| ours.get_mut(name)) {
            Some(ours) => add_missing(ours, theirs),
            None => crate::json::set(schema, &["properties".into(), name.clone()], theirs.clone()),
        }
    }
}

fn type_of(schema: &Value) -> &str {
    match text(&schema["type"]) {
        "object" if schema["additionalProperties"].is_object() => "map",
        "" if schema["x-kubernetes-int-or-string"] == true => "integer or string",
        "" => "anything",
        name => name,
    }
}

fn compare(installed: &Value, declared: &Value, next: &Value, path: &str, faults: &mut Vec<String>) {
    let (old, new) = (type_of(installed), type_of(next));
    let widens =
        matches!((old, new), (_, "anything") | ("integer", "number") | ("integer" | "string", "integer or string"));
    if old != new && !widens {
        return faults.push(format!("{path} changes from {old} to {new}"));
    }
    let field = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    // Status is the plugin's to fill in again, so fields may leave it.
    let is_users = path != "status" && !path.starts_with("status.");
    if is_users && declared[PRESERVE] == true && next[PRESERVE] != true {
        faults.push(format!("{path} no longer keeps unknown fields"));
    }
    for name in items(&next["required"]).iter().filter(|name| !items(&installed["required"]).contains(name)) {
        if is_users && next["properties"][text(name)].get("default").is_none() {
            faults.push(format!("{} becomes required", field(text(name))));
        }
    }
    for (name, old) in members(&installed["properties"]) {
        match next["properties"].get(name) {
            Some(new) => compare(old, &declared["properties"][name], new, &field(name), faults),
            None if is_users && declared["properties"].get(name).is_some() && next[PRESERVE] != true => {
                faults.push(format!("{} is removed", field(name)));
            }
            None => {}
        }
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if let (Some(old), Some(new)) = (installed.get(key), next.get(key)) {
            compare(old, &declared[key], new, &format!("{path}{step}"), faults);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures;

    fn crd(spec: Value) -> Crd {
        let mut crd = fixtures::crd();
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({ "spec": spec });
        Crd::check(&crd.to_string()).unwrap()
    }

    fn with_fields(fields: Value) -> Crd {
        crd(json!({ "type": "object", "properties": fields }))
    }

    fn upgrade(old: &Crd, new: &Crd) -> Result<Crd, String> {
        next_crd(new, Some(old), Some(old), false).map_err(|problem| problem.message)
    }

    #[test]
    fn changes_that_would_lose_or_invalidate_data_name_the_field() {
        let list = |of: Value| json!({ "type": "array", "items": { "type": "object", "properties": of } });
        let old = with_fields(json!({ "ports": list(json!({ "port": { "type": "integer" } })) }));
        let mut required = json!({ "type": "object", "required": ["host"], "properties": old.schema()["properties"]["spec"]["properties"] });
        required["properties"]["host"] = json!({ "type": "string" });
        let mut cluster_scoped = old.clone();
        cluster_scoped.kind.namespaced = false;
        for (new, expected) in [
            (with_fields(json!({ "ports": list(json!({})) })), "spec.ports[].port is removed"),
            (
                with_fields(json!({ "ports": list(json!({ "port": { "type": "string" } })) })),
                "spec.ports[].port changes from integer to string",
            ),
            (crd(required.clone()), "spec.host becomes required"),
            (cluster_scoped, "spec.scope changes"),
        ] {
            let error = upgrade(&old, &new).unwrap_err();
            assert!(error.ends_with(expected), "{error}");
        }
        required["properties"]["host"]["default"] = "localhost".into();
        assert_eq!(upgrade(&old, &crd(required.clone())), Ok(crd(required)));
    }

    #[test]
    fn a_field_that_was_once_installed_stays_and_keeps_its_type() {
        let text = json!({ "type": "string" });
        let (first, second) = (with_fields(json!({ "a": text })), with_fields(json!({ "a": text, "b": text })));
        assert_eq!(next_crd(&first, Some(&second), Some(&second), true), Ok(second.clone()));
        let third = next_crd(&with_fields(json!({ "a": text, "c": text })), Some(&first), Some(&second), false);
        assert_eq!(third, Ok(with_fields(json!({ "a": text, "b": text, "c": text }))));
        let retyped = with_fields(json!({ "a": text, "b": { "type": "integer" } }));
        assert!(next_crd(&retyped, Some(&first), Some(&second), false).is_err());
    }

    #[test]
    fn a_tighter_bound_is_refused_only_if_a_stored_object_breaks_it() {
        let at_most = |most: i64| with_fields(json!({ "size": { "type": "integer", "maximum": most } }));
        let stored = json!({ "metadata": { "name": "w", "namespace": "shop" }, "spec": { "size": 7 } });
        let stored = Object::parse(&fixtures::parent_kind(), &stored.to_string()).unwrap();
        assert_eq!(check_stored(&at_most(7), &at_most(10), [&stored]), Ok(()));
        let error = check_stored(&at_most(5), &at_most(10), [&stored]).unwrap_err().message;
        assert!(error.ends_with("in shop/w, spec.size: must be at most 5"), "{error}");
    }
}
