//! Patches in the style of Kubernetes's strategic merge, with no schema.

use serde_json::{Map, Value};

/// The first of these that every item of a patch's list has tells the items apart. A port's protocol does too.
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
                let at = position(&items, key, change, changes).unwrap_or_else(|| {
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

/// The item that a change is for, among the `changes` to its list.
fn position(items: &[Value], key: &str, change: &Value, changes: &[Value]) -> Option<usize> {
    let mut alike = items.iter().enumerate().filter(|(_, item)| item[key] == change[key]);
    if key != "containerPort" {
        return alike.next().map(|(at, _)| at);
    }
    let exact = alike.clone().find(|(_, item)| protocol(item) == protocol(change));
    // A change that names no protocol can mean the only port of its number, unless another change names that one.
    let only = alike.next().filter(|(_, item)| {
        let is_taken = changes.iter().any(|other| other[key] == item[key] && protocol(other) == protocol(item));
        change["protocol"].is_null() && alike.next().is_none() && !is_taken
    });
    exact.or(only).map(|(at, _)| at)
}

fn protocol(port: &Value) -> &str {
    port["protocol"].as_str().unwrap_or("TCP")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn patched(mut value: Value, change: Value) -> Value {
        super::patch(&mut value, &change);
        value
    }

    #[test]
    fn container_ports_are_told_apart_by_number_and_protocol() {
        let [tcp, udp, sctp] = ["TCP", "UDP", "SCTP"].map(|name| json!({ "containerPort": 53, "protocol": name }));
        let (plain, name) = (json!({ "containerPort": 53 }), json!({ "containerPort": 53, "name": "dns" }));
        let named = |protocol: &str| json!({ "containerPort": 53, "name": "dns", "protocol": protocol });
        let no_udp = json!({ "containerPort": 53, "protocol": "UDP", "$patch": "delete" });
        for (ports, change, result) in [
            (json!([tcp]), json!([udp]), json!([tcp, udp])),
            (json!([plain]), json!([udp]), json!([plain, udp])),
            (json!([plain]), json!([named("TCP")]), json!([named("TCP")])),
            (json!([tcp, udp]), json!([named("UDP")]), json!([tcp, named("UDP")])),
            (json!([udp, tcp]), json!([name]), json!([udp, named("TCP")])),
            (json!([udp]), json!([name]), json!([named("UDP")])),
            (json!([udp, sctp]), json!([name]), json!([udp, sctp, name])),
            (json!([]), json!([udp, plain]), json!([udp, plain])),
            (json!([tcp, udp]), json!([no_udp]), json!([tcp])),
            (json!([tcp]), json!([no_udp]), json!([tcp])),
        ] {
            assert_eq!(patched(ports.clone(), change.clone()), result, "{ports} with {change}");
        }
    }

    #[test]
    fn service_ports_merge_by_name_and_spread_constraints_are_replaced_whole() {
        let [tcp, udp] =
            ["TCP", "UDP"].map(|name| json!({ "name": name.to_lowercase(), "port": 53, "protocol": name }));
        assert_eq!(patched(json!([tcp]), json!([udp])), json!([tcp, udp]));
        let [hard, soft] =
            ["DoNotSchedule", "ScheduleAnyway"].map(|when| json!({ "topologyKey": "zone", "whenUnsatisfiable": when }));
        assert_eq!(patched(json!([hard]), json!([hard, soft])), json!([hard, soft]));
        assert_eq!(patched(json!([hard]), json!([soft])), json!([soft]));
    }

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
