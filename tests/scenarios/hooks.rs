//! Ordering, generated secrets, related objects, kept children and the finalize hook.

mod finalize;
mod needs;
mod ordering;

use crate::harness::*;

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
