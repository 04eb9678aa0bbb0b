//! Defaults that outlive their cause.
//!
//! The API server fills in a default once, and nobody owns it. An apply removes only what its manager owns, so the
//! default stays when the field that it came from changes, and then undoes the change or gets it refused. Claiming it
//! before the apply has it removed, and filled in afresh as for a new object.

use serde_json::{Map, Value, json};

use crate::{
    json::{self, PointerBuf, items, members, text},
    k8s::{builtin::Type, fields, object::Object},
};

/// A type, one of its fields, the field whose default follows from that, and what of the first it depends on.
type Derivation = (&'static str, &'static str, &'static str, fn(&Value) -> Value);

const DERIVED: [Derivation; 11] = [
    ("core.v1.NodeSpec", "podCIDR", "podCIDRs", Value::clone),
    ("core.v1.NodeSpec", "podCIDRs", "podCIDR", Value::clone),
    ("core.v1.PodSpec", "serviceAccountName", "serviceAccount", Value::clone),
    ("core.v1.PodSpec", "serviceAccount", "serviceAccountName", Value::clone),
    ("core.v1.Container", "image", "imagePullPolicy", is_latest),
    ("apps.v1.DeploymentStrategy", "type", "rollingUpdate", Value::clone),
    ("apps.v1.DaemonSetUpdateStrategy", "type", "rollingUpdate", Value::clone),
    ("apps.v1.StatefulSetUpdateStrategy", "type", "rollingUpdate", Value::clone),
    ("networking.v1.NetworkPolicySpec", "egress", "policyTypes", |rules| items(rules).is_empty().into()),
    ("core.v1.ReplicationControllerSpec", "template", "selector", |pods| pods["metadata"]["labels"].clone()),
    ("core.v1.ServiceSpec", "allocateLoadBalancerNodePorts", "ports", |is_on| (*is_on == false).into()),
];

fn is_latest(image: &Value) -> Value {
    let (name, digest) = text(image).split_once('@').unwrap_or((text(image), ""));
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':'));
    tag.map_or(digest.is_empty(), |(_, tag)| tag == "latest").into()
}

/// An apply that is about to be made to an object.
pub struct Leftovers<'a> {
    pub live: &'a Object,
    pub body: &'a Value,
    pub manager: &'a str,
    /// What the plugin leaves to others is never claimed.
    pub leave: &'a [PointerBuf],
}

/// One value in the object, with what the body and each manager have there.
struct Place<'a> {
    of: Type,
    /// With dots, and no list's index.
    path: String,
    live: &'a Value,
    body: &'a Value,
    ours: &'a Value,
    others: Vec<&'a Value>,
}

impl Leftovers<'_> {
    /// The defaults that follow from a field which the apply changes, as a field set.
    pub fn outdated(&self) -> Option<Value> {
        self.select(&|place, name| {
            DERIVED.iter().any(|(of, source, derived, essence)| {
                *derived == name
                    && place.of.name() == *of
                    && (place.body.get(source).is_some() || place.ours.get(format!("f:{source}")).is_some())
                    && essence(&place.live[source]) != essence(&place.body[source])
            })
        })
    }

    /// Nobody's fields at one that the server has named in a refusal, or else beside it.
    pub fn around(&self, field: &str) -> Option<Value> {
        let field: String = field.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect();
        let under = |scope: &str| self.select(&|place, name| place.path_to(name) == scope);
        under(&field).or_else(|| under(field.rsplit_once('.')?.0))
    }

    /// The merge patch that makes a set of fields the manager's.
    pub fn claim(&self, set: &Value) -> Value {
        let mut entries = self.entries();
        let ours = entries.iter_mut().filter(|entry| fields::is_applied_by(entry, self.manager));
        ours.for_each(|entry| json::merge(&mut entry["fieldsV1"], set));
        json!({ "metadata": { "managedFields": entries } })
    }

    fn entries(&self) -> Vec<Value> {
        serde_json::from_str(&self.live.managed_fields()).unwrap_or_default()
    }

    fn select(&self, is_chosen: &dyn Fn(&Place, &str) -> bool) -> Option<Value> {
        let (ours, others): (Vec<_>, Vec<_>) =
            self.entries().into_iter().partition(|entry| fields::is_applied_by(entry, self.manager));
        let mut live = self.live.value();
        live.as_object_mut()?.retain(|name, _| !["apiVersion", "kind", "metadata", "status"].contains(&name.as_str()));
        let root = Place {
            of: Type::of(self.body),
            path: String::new(),
            live: &live,
            body: self.body,
            ours: &ours.first()?["fieldsV1"],
            others: others.iter().map(|entry| &entry["fieldsV1"]).collect(),
        };
        let left: Vec<_> = self.leave.iter().map(|path| fields::dotted(path)).collect();
        root.unowned(false, &Value::Null, is_chosen, &left)
    }
}

impl<'a> Place<'a> {
    fn path_to(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }

    fn step(&self, step: &str, of: Type, path: String, live: &'a Value, body: &'a Value) -> Self {
        let others = self.others.iter().filter_map(|set| set.get(step)).collect();
        Self { of, path, live, body, ours: &self.ours[step], others }
    }

    /// The set of the chosen fields in here that the body lacks and nobody owns. `key` is this item's, in a list.
    fn unowned(
        &self,
        is_within: bool,
        key: &Value,
        is_chosen: &dyn Fn(&Place, &str) -> bool,
        left: &[String],
    ) -> Option<Value> {
        let is_anothers = self.others.iter().any(|set| members(set).next().is_none());
        if is_anothers || left.contains(&self.path) {
            return None;
        }
        if members(self.live).next().is_none() && self.body.is_null() && self.ours.is_null() {
            return (is_within && self.others.is_empty()).then(|| json!({}));
        }
        let mut set = Map::new();
        for (name, live) in members(self.live).filter(|(name, _)| key.get(name).is_none()) {
            let (step, is_within) = (format!("f:{name}"), is_within || is_chosen(self, name));
            let inner = self.step(&step, self.of.member(name), self.path_to(name), live, &self.body[name]);
            set.extend(inner.unowned(is_within, &Value::Null, is_chosen, left).map(|found| (step, found)));
        }
        for (step, _) in members(self.ours) {
            let Some(key) = step.strip_prefix("k:").and_then(|key| serde_json::from_str::<Value>(key).ok()) else {
                continue;
            };
            let Some((live, body)) = fields::follow(step, self.live).zip(fields::rendered_item(&key, self.body)) else {
                continue;
            };
            let inner =
                self.step(step, self.of.list().map_or(self.of, |(_, item)| item), self.path.clone(), live, body);
            set.extend(inner.unowned(is_within, &key, is_chosen, left).map(|found| (step.clone(), found)));
        }
        (!set.is_empty()).then(|| set.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::kind::Kind;

    /// A Deployment whose account and image are ours, and whose `maxSurge` is another's.
    fn live() -> Object {
        let container = json!({ "name": "a", "image": "app:1", "imagePullPolicy": "IfNotPresent" });
        let pods = json!({ "serviceAccountName": "s", "serviceAccount": "s", "containers": [container] });
        let strategy = json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": 1, "maxUnavailable": "25%" } });
        let item = json!({ r#"k:{"name":"a"}"#: { ".": {}, "f:name": {}, "f:image": {} } });
        let ours = json!({ "f:template": { "f:spec": { "f:serviceAccountName": {}, "f:containers": item } } });
        let theirs = json!({ "f:strategy": { "f:rollingUpdate": { "f:maxSurge": {} } } });
        let entry = |manager, set| json!({ "manager": manager, "operation": "Apply", "fieldsV1": { "f:spec": set } });
        let metadata = json!({ "managedFields": [entry("us", ours), entry("them", theirs)] });
        let spec = json!({ "replicas": 1, "strategy": strategy, "template": { "spec": pods } });
        Object::parse(&Kind::DEPLOYMENT, &json!({ "metadata": metadata, "spec": spec }).to_string()).unwrap()
    }

    fn claimed(change: Value, leave: &[&str], choose: impl Fn(&Leftovers) -> Option<Value>) -> Vec<String> {
        let pods = json!({ "serviceAccountName": "s", "containers": [{ "name": "a", "image": "app:2" }] });
        let mut body =
            json!({ "apiVersion": "apps/v1", "kind": "Deployment", "spec": { "template": { "spec": pods } } });
        json::merge(&mut body["spec"], &change);
        let leave: Vec<_> = leave.iter().map(|path| json::pointer(path).unwrap()).collect();
        let set = choose(&Leftovers { live: &live(), body: &body, manager: "us", leave: &leave });
        let names = fields::paths(&set.unwrap_or_default()).into_iter();
        names.map(|path| path.rsplit('.').next().unwrap().into()).collect()
    }

    #[test]
    fn a_default_is_claimed_only_when_its_cause_changes_and_never_from_another() {
        let outdated = |change| claimed(change, &[], |leftovers| leftovers.outdated());
        let pods = |spec: Value| json!({ "template": { "spec": spec } });
        let image = |image: &str| pods(json!({ "containers": [{ "name": "a", "image": image }] }));
        assert_eq!(outdated(pods(json!({ "serviceAccountName": null }))), ["serviceAccount"]);
        assert_eq!(outdated(json!({ "strategy": { "type": "Recreate" } })), ["maxUnavailable"]);
        for latest in ["app", "host:5000/app", "app:latest", "app:latest@sha256:0"] {
            assert_eq!(outdated(image(latest)), ["imagePullPolicy"], "{latest}");
        }
        for same in [json!({}), image("app@sha256:0"), json!({ "strategy": { "type": "RollingUpdate" } })] {
            assert!(outdated(same.clone()).is_empty(), "{same}");
        }
    }

    #[test]
    fn a_refusal_frees_the_nearest_defaults_but_none_that_is_left_to_others() {
        let around = |field: &str, leave: &[&str]| claimed(json!({}), leave, |leftovers| leftovers.around(field));
        assert_eq!(around("spec.template.spec.containers[0].image", &[]), ["imagePullPolicy"]);
        assert_eq!(around("spec.replicas", &[]), ["replicas"]);
        assert!(!around("spec", &["/spec/replicas"]).contains(&"replicas".to_owned()));
        assert!(around("metadata.name", &[]).is_empty());
    }
}
