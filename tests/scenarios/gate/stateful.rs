//! StatefulSets, which keep their bad pods, may replace none, and can take claims with them.

use super::{SHOP, install, plugin_says, ready, remark, rollout, set_policy, shops};
use crate::harness::*;

const SET: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: {{ metadata.name }} }
spec:
  replicas: {{ values.pods }}
  updateStrategy: { type: {{ values.strategy }} }
  persistentVolumeClaimRetentionPolicy: { whenScaled: Delete }
  selector: { matchLabels: { shop: {{ metadata.name }} } }
  template:
    metadata: { labels: { shop: {{ metadata.name }} } }
    spec: { containers: [{ name: app, image: {{ values.proxy }}, ports: [{ name: web, containerPort: 8080 }] }] }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: {{ values.disk }} } } }
";

/// Shops that are a StatefulSet, with these values.
fn sets(values: Value) -> Value {
    let values = merged(json!({ "pods": 1, "strategy": "RollingUpdate" }), values);
    json!({ "values": values, "children": { "deployment": { "template": SET, "leave": null, "recreate": true } } })
}

async fn images(world: &World) -> String {
    world.k("get pods -o jsonpath={..spec.containers[0].image}").await
}

#[tokio::test]
async fn a_pod_that_is_stuck_on_a_bad_template_is_replaced_or_named() {
    let (world, _host) = shops(1, &sets(json!({})), json!({})).await;
    set_policy(&world, json!({ "deadline": "5s", "allowIrreversible": true })).await;
    install(&world, &sets(json!({ "proxy": "broken:1" }))).await;
    world.plugin_becomes("shop", "RolledBack").await;
    ready(&world, 1).await;
    assert_eq!(images(&world).await, "proxy:1");

    // With the RBAC of the first release.
    install(&world, &sets(json!({ "proxy": "broken:2" }))).await;
    let roles = world.k("get clusterroles -l operon.dev/plugin=shop -o name").await;
    world.k(&format!("delete {}", roles.lines().find(|role| role.contains(":pods:")).unwrap())).await;
    plugin_says(&world, "RolledBack", &["Not back, 1 of", "Delete that pod"]).await;
    world.delete(&POD, "shop-0-0").await;
    ready(&world, 1).await;

    // The claim template can't go back without a new set, but the image can.
    install(&world, &sets(json!({ "proxy": "broken:3", "disk": "2Gi" }))).await;
    assert_has(&remark(&world, "shop-0", "NotBack").await, &["delete it"]);
    eventually("the old image", async || when(images(&world).await, |images| images == "proxy:1")).await;
    world.delete(&Kind::STATEFUL_SET, "shop-0").await;
    world.until(&SHOP, "shop-0", |shop| is_ready(shop) && condition(shop, "Drifted").is_null()).await;
}

#[tokio::test]
async fn a_revision_that_scales_in_keeps_the_claims() {
    let (world, _host) = shops(1, &sets(json!({ "pods": 2 })), json!({})).await;
    let claims = async || world.k("get pvc -o jsonpath={..metadata.uid}{..deletionTimestamp}{..ownerReferences}").await;
    let before = claims().await;
    install(&world, &sets(json!({ "pods": 1 }))).await;
    rollout(&world, "status").await.ok();
    assert_has(&world.event("shop-0", "ClaimsKept").await, &["StatefulSet default/shop-0"]);
    let is_as_rendered = |set: &Value| set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
    world.until(&Kind::STATEFUL_SET, "shop-0", is_as_rendered).await;
    ready(&world, 1).await;
    world.settled().await;
    assert_eq!((images(&world).await.as_str(), claims().await), ("proxy:1", before));
}

#[tokio::test]
async fn a_set_that_replaces_no_pod_proves_nothing() {
    let (world, _host) = shops(4, &sets(json!({ "strategy": "OnDelete" })), json!({})).await;
    install(&world, &sets(json!({ "strategy": "OnDelete", "proxy": "broken:1" }))).await;
    plugin_says(&world, "AwaitingApproval", &["none of its pods runs the new template"]).await;
    let generations = async || world.k("get statefulsets -o jsonpath={..metadata.generation}").await;
    assert_eq!(generations().await.matches('1').count(), 2, "two were never written");
    rollout(&world, "approve").await.ok();
    rollout(&world, "status").await.ok();
    assert_eq!(world.k("get statefulsets -o jsonpath={..image}").await.matches("broken:1").count(), 4);
}
