//! Children beyond their parent's namespace.

use super::{THING, install, namespace, thing, things, things_with_objects};
use crate::harness::*;

const CLASS: Kind = Kind::known("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", false);

fn class(name: &str) -> Value {
    object(&CLASS, name, json!({ "value": 1 }))
}

async fn grant(world: &World, grants: Value) {
    world.patch(&Kind::PLUGIN, "thing", json!({ "spec": { "grants": grants } })).await;
}

async fn far_reaching() -> (World, Host) {
    let (world, host) = World::serving(&[]).await;
    for name in ["shared", "rival"] {
        namespace(&world, name, json!({})).await;
    }
    let grants = json!({ "grants": { "namespaces": ["*"], "clusterScoped": true } });
    let printed =
        install(&world, things_with_objects(&[CONFIG_MAP, CLASS, Kind::NAMESPACE, Kind::SECRET]), grants).await;
    assert_has(&printed, &["It may have children in the namespaces *", "cluster-scoped children: priorityclasses"]);
    (world, host)
}

#[tokio::test]
async fn nothing_is_within_reach_until_it_is_granted_by_name_or_by_labels() {
    let (world, _host) = World::serving(&[]).await;
    namespace(&world, "shared", json!({})).await;
    let installed = world.install("builtin:template", things_with_objects(&[CONFIG_MAP, CLASS]), &["--wait"]).await;
    assert_has(&thing(&world, "a", &[class("a")], "InvalidOutput").await, &["spec.grants.clusterScoped"]);
    assert_has(&thing(&world, "b", &[config_map("shared/b", "1")], "InvalidOutput").await, &["spec.grants.namespaces"]);
    let advice = installed.stderr.split_once("run: kubectl ").unwrap().1.lines().next().unwrap().replace('\'', "");
    world.k(&advice).await;
    world.becomes(&THING, "a", "ChildrenReady").await;

    grant(&world, json!({ "namespaces": ["open=yes"] })).await;
    assert_has(&world.plugin_becomes("thing", "MissingRbac").await, &["namespaces", "operon grant thing"]);
    world.operon(&["grant", "thing"]).await.ok();
    world.becomes(&THING, "b", "InvalidOutput").await;
    world.k("label namespace shared open=yes").await;
    world.becomes(&THING, "b", "ChildrenReady").await;
    world.k("label namespace shared open-").await;
    world.becomes(&THING, "b", "InvalidOutput").await;
    world.k("delete thing b").await;
    assert!(world.get(&CONFIG_MAP, "shared/b").await.is_null());

    grant(&world, json!({ "namespaces": ["*"] })).await;
    assert_has(&thing(&world, "c", &[config_map("operon-system/c", "1")], "InvalidOutput").await, &["the host's own"]);
    let globbed =
        json!({ "spec": { "config": things(json!({ "children": {} })), "grants": { "namespaces": ["team-*"] } } });
    assert_has(
        &world.install("builtin:template", object(&Kind::PLUGIN, "thing", globbed), &[]).await.failed(),
        &["`team-*` isn't"],
    );
}

#[tokio::test]
async fn reads_follow_the_labels_of_a_namespace_too() {
    let (world, _host) = World::serving(&[]).await;
    namespace(&world, "shared", json!({})).await;
    world.apply(&config_map("shared/source", "text")).await;
    let reads =
        json!({ "source": { "apiVersion": "v1", "kind": "ConfigMap", "name": "'source'", "namespace": "'shared'" } });
    let copy = "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: copy }\ndata: {{ related.source.data }}";
    let template = things(json!({ "reads": reads, "children": { "copy": { "template": copy } } }));
    install(&world, template, json!({ "grants": { "readNamespaces": ["open=yes"] } })).await;
    assert_has(&thing(&world, "a", &[], "InvalidOutput").await, &["spec.grants.readNamespaces"]);
    world.k("label namespace shared open=yes").await;
    assert_eq!(world.exists(&CONFIG_MAP, "copy").await["data"]["key"], "text");
}

#[tokio::test]
async fn a_tenant_can_neither_take_nor_delete_nor_pose_as_anothers_child() {
    let (world, _host) = far_reaching().await;
    let wanted = [config_map("shared/c", "first"), class("c")];
    thing(&world, "a", &wanted, "ChildrenReady").await;
    let (first, own) = (world.get(&THING, "a").await, world.get(&CONFIG_MAP, "shared/c").await);
    assert!(own["metadata"]["ownerReferences"].is_null());

    // A parent of the same name elsewhere, which says that those children are its own.
    let claim = json!({ "metadata": { "annotations": first["metadata"]["annotations"], "finalizers": ["operon.dev/cleanup"] } });
    world.apply(&merged(object(&THING, "rival/a", json!({ "spec": { "objects": [] } })), claim)).await;
    let squatter = [object(&Kind::NAMESPACE, "kube-system", json!({})), config_map("kube-system/planted", "1")];
    for objects in [&[config_map("shared/c", "second")][..], &[class("c")], &[class("system-node-critical")], &squatter]
    {
        world.patch(&THING, "rival/a", json!({ "spec": { "objects": objects } })).await;
        let message = world.becomes(&THING, "rival/a", "ChildConflict").await;
        assert_eq!(message.contains("a child of things.example.com/default/a"), objects[0]["metadata"]["name"] == "c");
    }
    world.k("-n rival delete thing a").await;
    assert_eq!(world.get(&CONFIG_MAP, "shared/c").await, own);
    assert!(world.get(&CLASS, "c").await.is_object() && world.get(&CONFIG_MAP, "kube-system/planted").await.is_null());

    // A copy with all of a child's marks is neither shown to the plugin, nor pruned, nor deleted with the parent.
    let mut copy = backed_up(world.api.get(&CONFIG_MAP, &Name::of(&own)).await.unwrap().unwrap().value_with_owners());
    copy["metadata"]["namespace"] = "rival".into();
    world.api.create(&CONFIG_MAP, &copy).await.unwrap();
    world.settled().await;
    assert_eq!(world.operon(&["capture", "thing/a"]).await.ok().matches("rival").count(), 0);
    world.k("delete thing a").await;
    assert!(world.get(&CONFIG_MAP, "rival/c").await.is_object());
    assert!(world.get(&CONFIG_MAP, "shared/c").await.is_null() && world.get(&CLASS, "c").await.is_null());
}

#[tokio::test]
async fn far_children_are_pruned_and_deleted_across_restarts_and_restores() {
    let (mut world, mut host) = far_reaching().await;
    world.run_pods().await;
    let space = [object(&Kind::NAMESPACE, "own", json!({})), config_map("own/c", "1")];
    thing(&world, "restored", &[&space[..], &[class("dropped"), class("stays")]].concat(), "ChildrenReady").await;
    let secret = object(&Kind::SECRET, "shared/data", json!({ "stringData": { "a": "precious" } }));
    thing(&world, "deleted", &[class("deleted"), secret], "ChildrenReady").await;
    for name in ["orphaned", "uninstalled"] {
        thing(&world, name, &[class(name), config_map(name, "1")], "ChildrenReady").await;
    }

    host.stop().await;
    let mut backup = backed_up(world.get(&THING, "restored").await);
    world.patch(&THING, "restored", json!({ "metadata": { "finalizers": null } })).await;
    world.k("delete thing restored deleted --wait=false").await;
    world.k("delete thing orphaned --wait=false --cascade=orphan").await;
    world.until(&CONFIG_MAP, "orphaned", |child| child["metadata"]["ownerReferences"].is_null()).await;
    backup["spec"]["objects"] = json!([space[0], space[1], class("stays")]);
    world.api.create(&THING, &backup).await.unwrap();
    let stays = world.get(&CLASS, "stays").await;
    let _host = world.host(&[]).await;

    world.goes(&CLASS, "dropped").await;
    world.becomes(&THING, "restored", "ChildrenReady").await;
    assert_eq!(uid(&world.get(&CLASS, "stays").await), uid(&stays));
    // Nothing shows how this one was deleted, so its data stays.
    assert_has(&world.event("deleted", "ChildrenKept").await, &["Secret shared/data"]);
    world.goes(&CLASS, "deleted").await;
    world.goes(&THING, "orphaned").await;
    assert!(world.get(&CLASS, "orphaned").await.is_object());

    thing(&world, "restored", &[config_map("near", "1")], "ChildrenReady").await;
    world.goes(&Kind::NAMESPACE, "own").await;
    world.until(&THING, "restored", |parent| !parent["metadata"].to_string().contains("operon.dev/")).await;
    world.operon(&["uninstall", "thing", "--delete-crd-and-workloads"]).await.ok();
    assert!(world.get(&CLASS, "uninstalled").await.is_null());
}

#[tokio::test]
async fn a_read_covers_all_namespaces_but_the_hosts_only_under_a_grant_of_all() {
    let (world, _host) = World::serving(&[]).await;
    let selector = "{'matchLabels': {}, 'matchExpressions': [{'key': 'listed', 'operator': 'In', 'values': ['yes']}]}";
    let reads = json!({ "all": { "apiVersion": "v1", "kind": "ConfigMap", "selector": selector, "namespace": "'*'" } });
    let list = "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: list }\n\
                data: { key: {{ related.all | map(attribute='metadata.namespace') | join(' ') }} }";
    let template = things(json!({ "reads": reads, "children": { "list": { "template": list } } }));
    install(&world, template, json!({ "grants": { "readNamespaces": ["kube-system"] } })).await;
    assert_has(&thing(&world, "a", &[], "InvalidOutput").await, &["`*` in the Plugin's spec.grants.readNamespaces"]);
    grant(&world, json!({ "readNamespaces": ["*"] })).await;
    world.becomes(&THING, "a", "ChildrenReady").await;
    for name in ["operon-system/c", "kube-public/c", "kube-system/c"] {
        world.apply(&merged(config_map(name, "1"), json!({ "metadata": { "labels": { "listed": "yes" } } }))).await;
    }
    world.until(&CONFIG_MAP, "list", |list| list["data"]["key"] == "kube-public kube-system").await;
}
