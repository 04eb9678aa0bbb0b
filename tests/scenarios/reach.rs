//! What a plugin can do beyond its own kind and its parent's namespace, and where each of those ends.

mod attach;
mod far;
mod listed_kinds;
mod rights;
mod selectors;

use crate::harness::*;

const THING: Kind = Kind::known("example.com/v1", "Thing", "things", true);

/// A template that serves Thing, with any spec. `rest` has its other keys.
fn things(rest: Value) -> Value {
    let spec = json!({ "x-kubernetes-preserve-unknown-fields": true });
    merged(
        json!({ "name": "thing", "api": { "apiVersion": THING.api_version, "kind": THING.name, "spec": spec } }),
        rest,
    )
}

/// Things whose children are the `spec.objects`, of these kinds.
fn things_with_objects(kinds: &[Kind]) -> Value {
    let kinds: Value = kinds.iter().map(|kind| json!({ "apiVersion": kind.api_version, "kind": kind.name })).collect();
    things(json!({ "children": { "extra": { "each": "spec.objects", "kinds": kinds, "template": "{{ item }}" } } }))
}

/// Creates or changes a Thing, and returns the message that comes with `reason`.
async fn thing(world: &World, name: &str, objects: &[Value], reason: &str) -> String {
    world.apply(&object(&THING, name, json!({ "spec": { "objects": objects } }))).await;
    world.becomes(&THING, name, reason).await
}

/// Installs a template from a Plugin that has these members of its spec too. Returns what was printed.
async fn install(world: &World, template: Value, terms: Value) -> String {
    let plugin = object(&Kind::PLUGIN, "any", json!({ "spec": merged(terms, json!({ "config": template })) }));
    world.install("builtin:template", plugin, &["--wait"]).await.ok()
}

async fn namespace(world: &World, name: &str, labels: Value) -> Value {
    world.apply(&object(&Kind::NAMESPACE, name, json!({ "metadata": { "labels": labels } }))).await
}
