//! Patches in the style of Kubernetes's strategic merge, with no schema.

use serde_json::{Map, Value};

/// The first of these that every item of a patch's list has tells the items apart.
const KEYS: [&str; 3] = ["mountPath", "containerPort", "name"];

/// Maps are merged, and a null removes a field. Lists are merged item by item where the items have a key, and are
/// replaced otherwise. `{"$patch": "delete"}` removes an item or a field, and `{"$patch": "replace"}` doesn't merge.
pub fn patch(value: &mut Value, change: &Value) {
    let is_deletion = |change: &Value| change.is_null() || change["$patch"] == "delete";
    match change {
        Value::Object(changes) => {
            let merged = value.as_object_mut().filter(|_| change["$patch"] != "replace");
            let mut members = merged.map_or_else(Map::new, std::mem::take);
            for (name, change) in changes.iter().filter(|(name, _)| *name != "$patch") {
                if is_deletion(change) {
                    members.remove(name);
                } else {
                    patch(members.entry(name.clone()).or_insert(Value::Null), change);
                }
            }
            *value = Value::Object(members);
        }
        Value::Array(changes) => {
            let key =
                KEYS.into_iter().find(|key| !changes.is_empty() && changes.iter().all(|item| !item[*key].is_null()));
            let Some(key) = key else { return *value = change.clone() };
            let mut items = value.as_array_mut().map(std::mem::take).unwrap_or_default();
            for change in changes {
                let at = items.iter().position(|item| item[key] == change[key]).unwrap_or_else(|| {
                    items.push(Value::Null);
                    items.len() - 1
                });
                if is_deletion(change) { drop(items.remove(at)) } else { patch(&mut items[at], change) }
            }
            *value = Value::Array(items);
        }
        _ => *value = change.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn keyed_lists_merge_and_others_are_replaced() {
        let mounts = json!([{ "name": "v", "mountPath": "/a" }]);
        let app = json!({ "name": "app", "args": ["a"], "probe": { "http": 1 }, "tty": true, "volumeMounts": mounts });
        let mut pod = json!({ "containers": [app, { "name": "old" }], "hostname": "h" });
        let app = json!({
            "name": "app",
            "args": ["b"],
            "probe": { "$patch": "replace", "exec": 1 },
            "tty": { "$patch": "delete" },
            "volumeMounts": [{ "name": "v", "mountPath": "/b" }],
        });
        let containers = json!([{ "name": "new" }, app, { "name": "old", "$patch": "delete" }]);
        super::patch(&mut pod, &json!({ "containers": containers, "hostname": null }));
        let mounts = json!([{ "name": "v", "mountPath": "/a" }, { "name": "v", "mountPath": "/b" }]);
        let app = json!({ "name": "app", "args": ["b"], "probe": { "exec": 1 }, "volumeMounts": mounts });
        assert_eq!(pod, json!({ "containers": [app, { "name": "new" }] }));
    }
}
