//! The objects that scenarios apply, and ways to read them.

use kube::api::{ApiResource, GroupVersionKind};

use super::{Kind, Value, items, json, locate, text};

pub const APP: Kind = Kind::known("apps.operon.dev/v1alpha1", "DotnetApp", "dotnetapps", true);
pub const PUPPET: Kind = Kind::known("test.operon.dev/v1", "Puppet", "puppets", true);
pub const CLUSTER_PUPPET: Kind = Kind::known("test.operon.dev/v1", "Puppet", "puppets", false);
pub const DATABASE: Kind = Kind::known("data.operon.dev/v1alpha1", "Database", "databases", true);
pub const DEPLOYMENT: Kind = Kind::DEPLOYMENT;
pub const CONFIG_MAP: Kind = Kind::CONFIG_MAP;
pub const SERVICE: Kind = Kind::SERVICE;
pub const JOB: Kind = Kind::JOB;
pub const POD: Kind = Kind::POD;

/// The kind of an object that is about to be applied. It is namespaced if the object names a namespace.
pub fn kind_of(object: &Value) -> Kind {
    let name = text(&object["kind"]);
    Kind {
        api_version: text(&object["apiVersion"]).to_owned().into(),
        name: name.to_owned().into(),
        plural: ApiResource::from_gvk(&GroupVersionKind::gvk("", "", name)).plural.into(),
        namespaced: object["metadata"]["namespace"].is_string(),
    }
}

/// An object with these top-level members.
pub fn object(kind: &Kind, name: &str, mut members: Value) -> Value {
    let name = locate(kind, name);
    members["apiVersion"] = json!(kind.api_version);
    members["kind"] = json!(kind.name);
    members["metadata"]["name"] = name.name.into();
    if kind.namespaced {
        members["metadata"]["namespace"] = name.namespace.into();
    }
    members
}

/// The image is `greeter:1` unless the spec has one.
pub fn app(name: &str, mut spec: Value) -> Value {
    if spec.get("image").is_none() {
        spec["image"] = "greeter:1".into();
    }
    object(&APP, name, json!({ "spec": spec }))
}

pub fn puppet(name: &str, spec: Value) -> Value {
    object(&PUPPET, name, json!({ "spec": spec }))
}

/// A puppet's spec with these children, each under its own name as its key.
pub fn with_children(objects: &[Value]) -> Value {
    json!({ "children": objects.iter().map(|object| json!({ "key": object["metadata"]["name"], "object": object })).collect::<Value>() })
}

/// An entry of a puppet's `children` or `finalize`, under the object's name.
pub fn child(object: Value, mut policies: Value) -> Value {
    policies["key"] = object["metadata"]["name"].clone();
    policies["object"] = object;
    policies
}

pub fn job(name: &str, image: &str) -> Value {
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "main", "image": image }] });
    object(&JOB, name, json!({ "spec": { "backoffLimit": 0, "template": { "spec": pod } } }))
}

/// The object after a JSON merge patch.
pub fn merged(mut object: Value, patch: Value) -> Value {
    operon_core::json::merge(&mut object, &patch);
    object
}

/// What a backup keeps of an object.
pub fn backed_up(object: Value) -> Value {
    let metadata = json!({ "uid": null, "resourceVersion": null, "ownerReferences": null, "generation": null, "creationTimestamp": null });
    merged(object, json!({ "metadata": metadata, "status": null }))
}

pub fn config_map(name: &str, value: &str) -> Value {
    object(&CONFIG_MAP, name, json!({ "data": { "key": value } }))
}

pub fn service(name: &str) -> Value {
    object(&SERVICE, name, json!({ "spec": { "ports": [{ "name": "web", "port": 81 }] } }))
}

/// `container` is added to a container that has a name and an image.
pub fn deployment(name: &str, selector: &str, mut container: Value) -> Value {
    container["name"] = "main".into();
    if container.get("image").is_none() {
        container["image"] = "image:1".into();
    }
    let labels = json!({ "app": selector });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
    object(&DEPLOYMENT, name, json!({ "spec": { "selector": { "matchLabels": labels }, "template": template } }))
}

pub fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({ "metadata": { "annotations": { key: value.into() } } })
}

pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

pub fn is_observed(object: &Value) -> bool {
    object.is_object() && object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

pub fn is_ready(object: &Value) -> bool {
    is_observed(object) && condition(object, "Ready")["status"] == "True"
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}
