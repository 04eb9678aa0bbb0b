//! Values that the API server keeps whatever an update says: most of them a Service's addresses and node ports, which
//! only one Service can hold.

use serde_json::Value;

use crate::{
    json::{self, items, members},
    k8s::fields,
};

/// The node ports and cluster addresses that a Service names.
fn held(service: &Value) -> Vec<&Value> {
    let spec = &service["spec"];
    let node_ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
    let all = node_ports.chain([&spec["healthCheckNodePort"], &spec["clusterIP"]]).chain(items(&spec["clusterIPs"]));
    all.filter(|value| {
        service["kind"] == "Service" && !value.is_null() && **value != "None" && **value != "" && **value != 0
    })
    .collect()
}

/// Whether `wanted` asks for a value that `holder` has.
pub fn collide(wanted: &Value, holder: &Value) -> bool {
    held(wanted).iter().any(|value| held(holder).contains(value))
}

/// Takes out of `wanted` the values that `holder` has, so that a dry run shows what else is wrong with it.
pub fn release(wanted: &mut Value, holder: &Value) {
    let taken = held(holder);
    let is_taken = |value: &Value| taken.contains(&value) || items(value).iter().any(|one| taken.contains(&one));
    let Some(Value::Object(spec)) = wanted.get_mut("spec") else { return };
    spec.retain(|name, value| {
        !["clusterIP", "clusterIPs", "healthCheckNodePort"].contains(&name.as_str()) || !is_taken(value)
    });
    for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
        if is_taken(&port["nodePort"]) {
            json::remove(port, "/nodePort");
        }
    }
}

/// Puts back into a Service's body the fixed values that it has dropped and the server would keep, and names them.
/// They then stay ours, which is how later reconciles still know. `ours` is the set of fields that were applied.
pub fn retain(body: &mut Value, live: &Value, ours: &Value) -> Vec<String> {
    let (live, ours, mut kept) = (&live["spec"], &ours["f:spec"], Vec::new());
    let Some(spec) = body.get_mut("spec").filter(|spec| spec.is_object() && spec["type"] != "ExternalName") else {
        return kept;
    };
    let is_balanced = spec["type"] == "LoadBalancer";
    let has_address = spec.get("clusterIP").or(spec.get("clusterIPs")).is_some() || live["clusterIP"] == "None";
    let is_checked = is_balanced && spec["externalTrafficPolicy"] == "Local";
    for (name, stays) in
        [("clusterIP", !has_address), ("clusterIPs", !has_address), ("healthCheckNodePort", is_checked)]
    {
        if stays && spec[name].is_null() && !live[name].is_null() && ours.get(format!("f:{name}")).is_some() {
            spec[name] = live[name].clone();
            kept.push(format!("spec.{name} {}", live[name]));
        }
    }
    if spec["type"] == "NodePort" || (is_balanced && spec["allocateLoadBalancerNodePorts"] != false) {
        let fixed = members(&ours["f:ports"]).filter(|(_, set)| set.get("f:nodePort").is_some());
        for old in fixed.filter_map(|(step, _)| fields::follow(step, &live["ports"])) {
            // The server goes by the port's name, and lets a number go that another port asks for.
            let is_moved = items(&spec["ports"]).iter().any(|port| port["nodePort"] == old["nodePort"]);
            let mut ports = spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
            let same = ports.find(|port| port.is_object() && port["name"] == old["name"] && port["nodePort"].is_null());
            if let Some(port) = same.filter(|_| !is_moved) {
                port["nodePort"] = old["nodePort"].clone();
                kept.push(format!("the node port {}", old["nodePort"]));
            }
        }
    }
    kept
}

/// The server keeps a Service's `ipFamilyPolicy` too, but takes an explicit one. So the default is spelt out.
pub fn reset_families(body: &mut Value, ours: &Value) {
    let Some(spec) = body.get_mut("spec").filter(|spec| spec.is_object() && spec["type"] != "ExternalName") else {
        return;
    };
    let is_dual = items(&spec["ipFamilies"]).len() > 1 || (spec["clusterIP"] == "None" && spec["selector"].is_null());
    if spec["ipFamilyPolicy"].is_null() && ours["f:spec"].get("f:ipFamilyPolicy").is_some() && !is_dual {
        spec["ipFamilyPolicy"] = "SingleStack".into();
    }
}

/// A field whose change the server would accept and not make, although the object then behaves otherwise than asked.
pub fn ignored_change(body: &Value, live: &Value, ours: &Value) -> Option<String> {
    let (new, old) = (&body["spec"], &live["spec"]);
    let is_ours = |name: &str| ours["f:spec"].get(format!("f:{name}")).is_some();
    let is_set = |name: &&str| is_ours(name) || new.get(name).is_some();
    let name = match (json::text(&body["apiVersion"]), json::text(&body["kind"])) {
        ("v1", "Service") if old["clusterIP"] == "None" && new["type"] != "ExternalName" => {
            let names = ["clusterIP", "clusterIPs"];
            names.into_iter().find(|name| is_ours(name) && names.iter().all(|name| new[name].is_null()))
        }
        ("v1", "Namespace") => {
            let own = |spec: &Value| {
                Vec::from_iter(items(&spec["finalizers"]).iter().filter(|one| **one != "kubernetes").cloned())
            };
            Some("finalizers").filter(|name| is_set(name) && own(new) != own(old))
        }
        ("certificates.k8s.io/v1", "CertificateSigningRequest") => {
            // The server records no owner of these.
            ["request", "signerName", "usages", "expirationSeconds"].into_iter().find(|name| new[name] != old[name])
        }
        _ => None,
    };
    name.map(|name| format!("spec.{name}"))
}
