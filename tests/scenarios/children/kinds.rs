//! A kind that the cluster lacks holds up only the parents that render it.

use super::{WIDGET, define_widgets};
use crate::harness::*;

const MINI: Kind = Kind::known("test.operon.dev/v1", "Mini", "minis", true);

/// Each parent gets a ConfigMap, and one that asks gets a Widget.
fn template(version: &str) -> Value {
    let notes = "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: {{ metadata.name }} }\n\
                 data: { version: {{ values.version }}, minor: '{{ cluster.minor }}', kinds: {{ cluster.kinds | join(' ') }} }";
    let widget = "apiVersion: third.example.com/v1\nkind: Widget\nmetadata: { name: {{ metadata.name }} }";
    json!({
        "name": "mini",
        "api": { "apiVersion": MINI.api_version, "kind": "Mini", "spec": { "properties": { "widget": { "type": "boolean", "default": false } } } },
        "values": { "version": version },
        "children": { "notes": { "template": notes }, "widget": { "when": "spec.widget", "template": widget } },
    })
}

async fn notes_become(world: &World, name: &str, field: &str, value: &str) {
    world.until(&CONFIG_MAP, name, |notes| notes["data"][field] == value).await;
}

#[tokio::test]
async fn a_kind_may_be_absent_arrive_and_go_and_revisions_roll_out_all_the_while() {
    let (world, mut host) = World::serving(&[]).await;
    world.install("builtin:template", template("one"), &["--wait"]).await.ok();
    world.apply(&object(&MINI, "plain", json!({ "spec": {} }))).await;
    world.apply(&object(&MINI, "fancy", json!({ "spec": { "widget": true } }))).await;
    world.becomes(&MINI, "plain", "ChildrenReady").await;
    assert_has(&world.becomes(&MINI, "fancy", "UnknownKind").await, &["Widget", "third.example.com/v1"]);
    notes_become(&world, "plain", "kinds", "v1/ConfigMap").await;
    let version: Value = serde_json::from_str(&world.k("version -o json").await).unwrap();
    notes_become(&world, "plain", "minor", text(&version["serverVersion"]["minor"])).await;

    define_widgets(&world).await;
    world.becomes(&MINI, "fancy", "ChildrenReady").await;
    world
        .until(&CONFIG_MAP, "plain", |notes| text(&notes["data"]["kinds"]).contains("third.example.com/v1/Widget"))
        .await;
    let widget = world.get(&WIDGET, "fancy").await;
    world.delete(&WIDGET, "fancy").await;
    world.returns(&WIDGET, &widget).await;

    for (version, restarts) in [("two", false), ("three", true)] {
        if restarts {
            host.stop().await;
        }
        world.k("delete crd widgets.third.example.com").await;
        if restarts {
            host = world.host(&[]).await;
        }
        world.becomes(&MINI, "fancy", "UnknownKind").await;
        world.install("builtin:template", template(version), &["--wait"]).await.ok();
        for name in ["plain", "fancy"] {
            notes_become(&world, name, "version", version).await;
        }
        world.becomes(&MINI, "plain", "ChildrenReady").await;
        define_widgets(&world).await;
        world.becomes(&MINI, "fancy", "ChildrenReady").await;
    }
}

#[tokio::test]
async fn a_parent_that_a_revision_would_give_an_absent_kind_follows_when_that_arrives() {
    let (world, _host) = World::serving(&[]).await;
    let without = merged(template("one"), json!({ "children": { "widget": null } }));
    world.install("builtin:template", without, &["--wait"]).await.ok();
    for (name, widget) in [("plain", false), ("fancy", true)] {
        world.apply(&object(&MINI, name, json!({ "spec": { "widget": widget } }))).await;
        world.becomes(&MINI, name, "ChildrenReady").await;
    }
    let config = world.file("two.json", template("two").to_string());
    let diff = world.operon(&["diff", "builtin:template", "--config", &config]).await;
    assert_has(&diff.stdout, &["Widget"]);
    world.install("builtin:template", template("two"), &[]).await.ok();
    notes_become(&world, "plain", "version", "two").await;
    world.until(&Kind::PLUGIN, "mini", |plugin| plugin["status"]["conditions"].to_string().contains("Widget")).await;
    assert!(is_ready(&world.get(&MINI, "fancy").await));

    define_widgets(&world).await;
    world.exists(&WIDGET, "fancy").await;
    notes_become(&world, "fancy", "version", "two").await;
}
