//! Ordering, generated secrets, related objects, kept children and the finalize hook.

mod finalize;
mod needs;
mod ordering;

use crate::harness::*;

const JOB: Kind = Kind::known("batch/v1", "Job", "jobs", true);

/// A puppet that uses every hook.
async fn install(world: &World) {
    let (config_maps, secrets) =
        (json!(["v1", "ConfigMap", "configmaps", true]), json!(["v1", "Secret", "secrets", true]));
    let kinds = json!([
        config_maps,
        secrets,
        ["batch/v1", "Job", "jobs", true],
        ["apps/v1", "Deployment", "deployments", true]
    ]);
    world
        .install_puppet(
            json!({ "kinds": kinds, "reads": [config_maps, secrets], "generates": true, "finalizes": true }),
        )
        .await;
}

/// An entry of a puppet's `children` or `finalize`, under the object's name.
fn child(object: Value, mut policies: Value) -> Value {
    policies["key"] = object["metadata"]["name"].clone();
    policies["object"] = object;
    policies
}

fn job(name: &str, image: &str) -> Value {
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "main", "image": image }] });
    object(&JOB, name, json!({ "spec": { "backoffLimit": 0, "template": { "spec": pod } } }))
}
