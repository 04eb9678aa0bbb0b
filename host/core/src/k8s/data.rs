//! Which objects hold data: something that applying the same object again wouldn't bring back.

use crate::{
    json::items,
    k8s::{builtin::Type, fields, object::Live},
};

/// The groups of other operators' kinds that only configure traffic, scaling, monitoring or certificates.
const STATELESS_GROUPS: [&str; 10] = [
    "autoscaling.k8s.io",
    "cert-manager.io",
    "cilium.io",
    "gateway.networking.k8s.io",
    "keda.sh",
    "networking.istio.io",
    "policy.linkerd.io",
    "route.openshift.io",
    "security.istio.io",
    "traefik.io",
];

/// A kind that isn't known is taken to: it may stand for a database or a bucket. `manager` is the plugin's.
pub fn holds_data(Live { kind, object }: &Live, manager: &str) -> bool {
    match (kind.group(), &*kind.name) {
        ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace" | "Secret") => true,
        ("apiextensions.k8s.io", _) => true,
        ("", "ConfigMap") => {
            ["data", "binaryData"].iter().any(|map| !fields::others_under(object, manager, map).is_empty())
        }
        ("apps", "StatefulSet") => !items(&object.part("spec")["volumeClaimTemplates"]).is_empty(),
        ("" | "apps", _) | ("monitoring.coreos.com", "ServiceMonitor" | "PodMonitor" | "PrometheusRule") => false,
        (group, name) => {
            let bare = serde_json::json!({ "apiVersion": kind.api_version, "kind": name });
            !STATELESS_GROUPS.contains(&group) && Type::of(&bare).is_custom()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::k8s::{kind::Kind, object::Object};

    #[test]
    fn claims_unknown_kinds_and_what_others_wrote_are_data() {
        let holds = |api_version, name, object: Value| {
            let kind = Kind::known(api_version, name, "things", true);
            holds_data(&Live { object: Object::parse(&kind, &object.to_string()).unwrap().into(), kind }, "us")
        };
        let written_by = |manager: &str| {
            let entry = json!({ "manager": manager, "operation": "Apply", "fieldsV1": { "f:data": { "f:k": {} } } });
            json!({ "metadata": { "managedFields": [entry] } })
        };
        assert!(holds("v1", "PersistentVolumeClaim", json!({})) && holds("db.example.com/v1", "Cluster", json!({})));
        assert!(holds("v1", "ConfigMap", written_by("the app")) && !holds("v1", "ConfigMap", written_by("us")));
        assert!(holds("apps/v1", "StatefulSet", json!({ "spec": { "volumeClaimTemplates": [{}] } })));
        for (api_version, name) in
            [("apps/v1", "StatefulSet"), ("batch/v1", "Job"), ("gateway.networking.k8s.io/v1", "HTTPRoute")]
        {
            assert!(!holds(api_version, name, json!({})), "{name}");
        }
    }
}
