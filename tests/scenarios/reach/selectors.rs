//! A change of which objects a plugin attaches to is a revision like any other.

use super::{install, namespace};
use crate::harness::*;

const ATTACHMENT: Kind = Kind::known("attached.operon.dev/v1alpha1", "AgentAttachment", "agentattachments", false);

/// Gives each selected Namespace a Deployment and a claim.
fn agents(selector: &str, image: &str) -> Value {
    let pods = "apiVersion: apps/v1\nkind: Deployment\nmetadata: { name: agent }\nspec:\n  selector: { matchLabels: { a: b } }\n  \
                template: { metadata: { labels: { a: b } }, spec: { containers: [{ name: a, image: {{ values.image }} }] } }";
    let claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: { name: agent }\n\
                 spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }";
    json!({
        "name": "agent",
        "api": { "apiVersion": "v1", "kind": "Namespace", "attach": selector },
        "values": { "image": image },
        "children": { "pods": { "template": pods }, "claim": { "template": claim, "ready": "true" } },
    })
}

async fn served(world: &World) -> String {
    world.k("get deployments -A -o jsonpath={.items[*].metadata.namespace}").await
}

async fn fleet() -> (World, Host) {
    let (mut world, host) = World::serving(&[]).await;
    world.run_pods().await;
    for (name, tier) in [("a", "gold"), ("b", "gold"), ("c", "iron"), ("d", "iron"), ("e", "iron")] {
        namespace(&world, name, json!({ "tier": tier })).await;
    }
    install(&world, agents("tier=gold", "agent:1"), json!({ "rollout": { "bake": "200ms" } })).await;
    for name in ["a", "b"] {
        world.becomes(&ATTACHMENT, name, "ChildrenReady").await;
    }
    (world, host)
}

async fn diff(world: &World, template: &Value) -> String {
    world.operon(&["diff", "builtin:template", "--config", &world.file("next.json", template.to_string())]).await.stdout
}

#[tokio::test]
async fn a_wider_selector_goes_in_waves_and_a_narrower_one_waits_for_approval() {
    let (world, _host) = fleet().await;
    assert_has(&diff(&world, &agents("tier", "agent:1")).await, &["2 unchanged, 3 changed", "+ Deployment"]);
    install(&world, agents("tier", "agent:1"), json!({ "rollout": { "bake": "200ms" } })).await;
    assert_eq!(served(&world).await, "a b c d e");

    let narrow = agents("tier=iron", "agent:1");
    assert_has(&diff(&world, &narrow).await, &["3 unchanged, 2 changed", "- PersistentVolumeClaim"]);
    world.install("builtin:template", narrow, &[]).await.ok();
    assert_has(&world.plugin_becomes("agent", "AwaitingApproval").await, &["PersistentVolumeClaim"]);
    assert_eq!(served(&world).await, "a b c d e");
    for action in ["approve", "status"] {
        world.operon(&["rollout", action, "agent", "--timeout=90s"]).await.ok();
    }
    world.goes(&ATTACHMENT, "a").await;
    world.goes(&Kind::CLAIM, "b/agent").await;
    assert_eq!(served(&world).await, "c d e");

    let elsewhere = merged(agents("tier", "agent:1"), json!({ "api": { "kind": "Node" } }));
    assert_has(
        &world.install("builtin:template", elsewhere, &[]).await.failed(),
        &["attaches to nodes in place of namespaces"],
    );
}

#[tokio::test]
async fn a_bad_revision_reaches_one_newcomer_and_going_back_keeps_its_claim() {
    let (world, _host) = fleet().await;
    world.k("annotate agentattachments a b operon.dev/hold=true").await;
    world.patch(&Kind::PLUGIN, "agent", json!({ "spec": { "rollout": { "deadline": "3s" } } })).await;
    assert_has(
        &world.install("builtin:template", agents("tier", "broken"), &["--wait"]).await.failed(),
        &["RolledBack"],
    );
    eventually("the way back", async || when(served(&world).await, |served| served == "a b")).await;
    let claims = world.k("get pvc -A -o jsonpath={.items[*].metadata.namespace}").await;
    let reached = claims.strip_prefix("a b ").filter(|rest| rest.len() == 1).unwrap_or_else(|| panic!("{claims}"));
    world.until(&ATTACHMENT, reached, |kept| condition(kept, "Drifted")["reason"] == "ChildKept").await;
    world.delete(&Kind::CLAIM, &format!("{reached}/agent")).await;
    for name in ["c", "d", "e"] {
        world.goes(&ATTACHMENT, name).await;
    }
}
