//! Which pods a Service leads to.

use serde_json::Value;

use crate::json::{items, members, text};

/// Labels that a workload's controller adds to its pods, so that no template has them.
const ADDED_LABELS: [&str; 6] = [
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "batch.kubernetes.io/job-name",
];

/// A Pod itself, or the template of an object's pods.
pub fn pods_of(object: &Value) -> Option<&Value> {
    Some(if object["kind"] == "Pod" { object } else { &object["spec"]["template"] })
        .filter(|pods| pods["spec"]["containers"].is_array())
}

pub fn selects(selector: &Value, pods: &Value) -> bool {
    members(selector).next().is_some()
        && members(selector)
            .all(|(key, value)| pods["metadata"]["labels"][key] == *value || ADDED_LABELS.contains(&key.as_str()))
}

pub fn container_ports(pods: &Value) -> impl Iterator<Item = &Value> {
    let containers = ["containers", "initContainers"].into_iter().flat_map(|list| items(&pods["spec"][list]));
    containers.flat_map(|container| items(&container["ports"]))
}

/// The number that a Service's port leads to. It stays a name if the pods have no port of that name.
pub fn target<'a>(port: &'a Value, pods: &'a Value) -> &'a Value {
    let wanted = port.get("targetPort").unwrap_or(&port["port"]);
    container_ports(pods).find(|named| named["name"] == *wanted).map_or(wanted, |named| &named["containerPort"])
}

/// Why a Service that leads to pods among the objects `before` leads to none of those `after`, if so.
pub fn lost_route((old, before): (&Value, &[Value]), (new, after): (&Value, &[Value])) -> Option<String> {
    fn led_to<'a>(service: &Value, objects: &'a [Value]) -> Vec<&'a Value> {
        objects.iter().filter_map(pods_of).filter(|pods| selects(&service["spec"]["selector"], pods)).collect()
    }
    let (running, coming) = (led_to(old, before), led_to(new, after));
    // With no template left, the pods are another operator's, and nothing can be said of them.
    if running.is_empty() || !after.iter().any(|object| pods_of(object).is_some()) {
        return None;
    }
    let name = text(&new["metadata"]["name"]);
    if coming.is_empty() || new["spec"]["type"] == "ExternalName" {
        return Some(format!("the Service {name} would select none of its pods"));
    }
    let is_declared = |port: &Value, pods: &Value| {
        container_ports(pods).any(|declared| declared["containerPort"] == *target(port, pods))
    };
    // A container needn't declare its ports, so a number is doubted only beside others that are declared.
    let may_answer = |port: &Value, pods: &Value| {
        is_declared(port, pods) || (target(port, pods).is_number() && container_ports(pods).next().is_none())
    };
    let (old_ports, new_ports) = (items(&old["spec"]["ports"]), items(&new["spec"]["ports"]));
    let is_kept = |old: &Value, new: &Value| {
        old["port"] == new["port"] || (old["name"].is_string() && old["name"] == new["name"])
    };
    let dead = new_ports.iter().find(|port| {
        let had_pods = |old: &Value| running.iter().any(|pods| is_declared(old, pods));
        old_ports.iter().any(|old| is_kept(old, port) && had_pods(old))
            && !coming.iter().any(|pods| may_answer(port, pods))
    })?;
    let wanted = target(dead, &Value::Null);
    Some(format!("the Service {name} would lead its port {} to {wanted}, which its pods don't declare", dead["port"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_that_led_to_the_pods_must_go_on_doing_so() {
        let pod = json!({ "containers": [{ "ports": [{ "name": "web", "containerPort": 8080 }] }] });
        let workload = json!({ "spec": { "template": { "metadata": { "labels": { "a": "1" } }, "spec": pod } } });
        let service = json!({ "spec": { "selector": { "a": "1" }, "ports": [{ "port": 80, "targetPort": "web" }] } });
        let lost = |of_service: Value, of_pods: Value| {
            let (mut new, mut coming) = (service.clone(), workload.clone());
            crate::json::merge(&mut new["spec"], &of_service);
            crate::json::merge(&mut coming["spec"]["template"], &of_pods);
            lost_route((&service, std::slice::from_ref(&workload)), (&new, &[coming])).unwrap_or_default()
        };
        let (to, relabelled) =
            (|port: Value| json!({ "ports": [port] }), json!({ "metadata": { "labels": { "a": "2" } } }));
        assert_eq!(lost(json!({ "selector": { "a": "2" } }), relabelled.clone()), "");
        assert_eq!(lost(json!({ "selector": { "apps.kubernetes.io/pod-index": "0" } }), json!({})), "");
        assert_eq!(lost(to(json!({ "port": 80, "targetPort": 9 })), json!({ "spec": { "containers": [{}] } })), "");
        for (of_service, of_pods, words) in [
            (json!({}), relabelled, "select none"),
            (json!({ "selector": null }), json!({}), "select none"),
            (to(json!({ "port": 80, "targetPort": "http" })), json!({}), r#"to "http""#),
            (to(json!({ "port": 80 })), json!({}), "port 80 to 80"),
            (json!({}), json!({ "spec": { "containers": [{}] } }), r#"to "web""#),
        ] {
            assert!(lost(of_service, of_pods).contains(words), "{words}");
        }
    }
}
