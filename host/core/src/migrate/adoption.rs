//! What adopting running objects would do to their traffic.

use serde_json::Value;

use crate::{
    json::{items, text},
    k8s::traffic::{selects, target},
};

/// Each way in which going from the first of a pair to the second would lose pods or requests.
pub fn disruptions(changes: &[(Value, Value)]) -> Vec<String> {
    let mut found = Vec::new();
    for (before, after) in changes {
        let (old, new) = (&before["spec"], &after["spec"]);
        let mut add = |what: String| {
            found.push(format!("{} {} {what}", text(&before["kind"]), text(&before["metadata"]["name"])))
        };
        if old["replicas"].is_number() && old["replicas"] != new["replicas"] {
            add(format!(
                "would go from {} replicas to {}: give the parent that count, or none",
                old["replicas"], new["replicas"]
            ));
        }
        if before["kind"] != "Service" {
            continue;
        }
        if old["type"] != new["type"] {
            add(format!("would change from {} to {}", text(&old["type"]), text(&new["type"])));
        }
        let mut templates = changes.iter().map(|(live, next)| (&live["spec"]["template"], &next["spec"]["template"]));
        let (running, coming) = templates.find(|(pods, _)| selects(&old["selector"], pods)).unzip();
        if let Some(coming) = coming {
            if !selects(&new["selector"], coming) {
                add("wouldn't select the new pods".into());
            }
            for port in items(&new["ports"]).iter().filter(|port| target(port, coming).is_string()) {
                add(format!("leads to the port {}, which the new pods wouldn't have", port["targetPort"]));
            }
        }
        if old["selector"] != new["selector"] && !running.is_some_and(|pods| selects(&new["selector"], pods)) {
            add("would no longer select the pods that run".into());
        }
        for port in items(&old["ports"]) {
            let leads_to = |port: &Value| target(port, running.unwrap_or(&Value::Null)).clone();
            match items(&new["ports"])
                .iter()
                .find(|new| new["port"] == port["port"] && new["protocol"] == port["protocol"])
            {
                None => add(format!("would lose its port {}", port["port"])),
                Some(new) if leads_to(new) != leads_to(port) => {
                    add(format!(
                        "would lead port {} to {}, and the pods that run listen on {}",
                        port["port"],
                        leads_to(new),
                        leads_to(port)
                    ));
                }
                Some(new) if new["name"] != port["name"] => add(format!("would rename its port {}", port["port"])),
                Some(_) => {}
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_must_go_on_reaching_the_pods_that_run() {
        let pod = json!({ "containers": [{ "ports": [{ "name": "web", "containerPort": 8080 }] }] });
        let deployment =
            json!({ "spec": { "template": { "metadata": { "labels": { "a": "1", "b": "2" } }, "spec": pod } } });
        let service = json!({ "kind": "Service", "spec": { "selector": { "a": "1" }, "ports": [{ "port": 80, "targetPort": "web" }] } });
        let found = |change: Value| {
            let mut after = service.clone();
            crate::json::merge(&mut after["spec"], &change);
            disruptions(&[(deployment.clone(), deployment.clone()), (service.clone(), after)]).concat()
        };
        assert_eq!(found(json!({ "selector": { "b": "2" }, "ports": [{ "port": 80, "targetPort": 8080 }] })), "");
        for (change, words) in [
            (json!({ "selector": { "c": "3" } }), "no longer select"),
            (json!({ "ports": [{ "port": 81, "targetPort": "web" }] }), "lose its port 80"),
            (json!({ "ports": [{ "port": 80, "targetPort": "http" }] }), "listen on 8080"),
            (json!({ "ports": [{ "port": 80, "targetPort": "web", "name": "n" }] }), "rename"),
            (json!({ "type": "NodePort" }), "to NodePort"),
        ] {
            assert!(found(change).contains(words), "{words}");
        }
    }
}
