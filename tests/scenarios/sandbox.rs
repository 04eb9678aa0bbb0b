//! Real components that misbehave.

use std::{fs, sync::LazyLock};

use operon_core::{digest::Digest, guest::limits::Limits};

use crate::harness::*;

/// A component whose `describe` runs these instructions.
fn describing(fields: &str, instructions: &str) -> Vec<u8> {
    let export = |name: &str| format!(r#"(export "operon:plugin/reconciler@1.0.0#{name}")"#);
    let mut module = wat::parse_str(format!(
        r#"(module (memory (export "memory") 1) {fields}
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
            (func {} (param i32 i32) (result i32) {instructions} unreachable)
            (func {} {} (param {}) (result i32) unreachable))"#,
        export("describe"),
        export("render"),
        export("assess"),
        "i32 ".repeat(12),
    ))
    .unwrap();
    let mut wit = wit_parser::Resolve::new();
    let (package, _) = wit.push_path(repository("wit")).unwrap();
    let world = wit.select_world(&[package], Some("plugin")).unwrap();
    wit_component::embed_component_metadata(&mut module, &wit, world, wit_component::StringEncoding::UTF8).unwrap();
    wit_component::ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}

/// The puppet, with a name in it replaced by another of the same length.
fn puppet_with(old: &str, new: &str) -> Vec<u8> {
    let mut bytes = fs::read(guest("puppet")).unwrap();
    let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(old.as_bytes())).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at..at + old.len()].copy_from_slice(new.as_bytes()));
    bytes
}

/// Takes far longer than a second, and far more than 64 MiB, to compile.
fn costly() -> Vec<u8> {
    const STEP: &str = "(if (local.get 0) (then (local.set 1 (i32.load (local.get 1)))))";
    // It takes seconds even to assemble.
    static COMPONENT: LazyLock<Vec<u8>> = LazyLock::new(|| describing("", &STEP.repeat(300_000)));
    COMPONENT.clone()
}

#[tokio::test]
async fn a_call_that_misbehaves_fails_its_own_parent_and_leaves_the_children() {
    let (world, host) = World::serving(&["--backoff=1h", "--max-backoff=1h"]).await;
    world.install_puppet(json!({})).await;
    let good = with_children(&[config_map("child", "1")]);
    world.puppet("p", good.clone(), "ChildrenReady").await;
    let child = world.get(&CONFIG_MAP, "child").await;
    for (call, vice, reason, expected) in [
        ("render", "loop", "PluginTrapped", "render failed: the plugin ran longer than limits.callTime, 2s"),
        ("render", "memory", "PluginTrapped", "limits.memory, 128Mi"),
        ("render", "stack", "PluginTrapped", "overflowed its stack"),
        ("render", "panic", "PluginTrapped", "the puppet's strings are tangled"),
        ("render", "flood", "PluginTrapped", "limits.log, 64Ki"),
        ("render", "huge", "PluginTrapped", "limits.output, 8Mi"),
        ("render", "deep", "InvalidOutput", "child `child`: it isn't readable JSON: recursion limit"),
        ("render", "malformed", "InvalidOutput", "child `child`: it isn't readable JSON"),
        ("assess", "panic", "PluginTrapped", "assess failed"),
    ] {
        let mut spec = good.clone();
        spec[call] = vice.into();
        assert_has(&world.puppet("p", spec, reason).await, &[expected]);
        assert_eq!(world.get(&CONFIG_MAP, "child").await, child, "{vice}");
    }
    assert!(!host.log().contains("and another thing"));
    assert_eq!(host.metric("operon_plugin_traps_total", &[r#"plugin="puppet""#]).await, 7.0);
    world.puppet("p", good, "ChildrenReady").await;
    world.plugin_becomes("puppet", "Serving").await;
}

#[tokio::test]
async fn limits_on_the_plugin_take_effect_both_ways() {
    let (world, _host) = World::serving(&[]).await;
    world.install_puppet(json!({})).await;
    let mut spec = with_children(&[config_map("a", &"v".repeat(2000)), config_map("b", "1")]);
    spec["log"] = "x".repeat(2000).into();
    world.puppet("p", spec, "ChildrenReady").await;
    for (limit, value, reason) in [
        ("children", json!(1), "InvalidOutput"),
        ("output", json!("2Ki"), "PluginTrapped"),
        ("log", json!("1Ki"), "PluginTrapped"),
    ] {
        world.patch(&Kind::PLUGIN, "puppet", json!({ "spec": { "limits": { limit: value } } })).await;
        assert_has(&world.becomes(&PUPPET, "p", reason).await, &[&format!("limits.{limit}")]);
        world.patch(&Kind::PLUGIN, "puppet", json!({ "spec": { "limits": null } })).await;
        world.becomes(&PUPPET, "p", "ChildrenReady").await;
    }
    world.patch(&Kind::PLUGIN, "puppet", json!({ "spec": { "limits": { "output": "32Mi" } } })).await;
    world.plugin_becomes("puppet", "Serving").await;
    let mut huge = with_children(&[config_map("a", "1")]);
    huge["render"] = "huge".into();
    world.puppet("p", huge, "InvalidOutput").await;

    // Limits that the plugin can't even load under are reported, and it runs on under the ones before.
    world.patch(&Kind::PLUGIN, "puppet", json!({ "spec": { "limits": { "memory": "64Ki" } } })).await;
    assert_has(&world.plugin_becomes("puppet", "InvalidComponent").await, &["limits.memory, 64Ki"]);
    world.puppet("p", json!({ "childless": true }), "ChildrenReady").await;
    let nonsense = json!({ "spec": { "limits": { "callTime": "soon" } } });
    assert!(world.api.merge(&Kind::PLUGIN, &Name::cluster("puppet"), &nonsense).await.is_err());
}

#[tokio::test]
async fn a_component_that_does_not_load_is_explained_on_the_plugin_while_the_last_good_one_serves() {
    let (world, _host) = World::serving(&[]).await;
    world.install_puppet(json!({})).await;
    let serving = world.get(&Kind::PLUGIN, "puppet").await["status"]["revision"].clone();
    let whole = fs::read(guest("puppet")).unwrap();
    let table_bomb =
        describing("(table 1 funcref)", "(loop (drop (table.grow (ref.null func) (i32.const 1000))) (br 0))");
    let defaults = Limits::default();
    let cases = [
        (b"#!/bin/sh".to_vec(), json!(defaults), "isn't WebAssembly"),
        (wat::parse_str("(module)").unwrap(), json!(defaults), "not a component"),
        (whole[..whole.len() / 2].to_vec(), json!(defaults), "isn't valid"),
        (wat::parse_str("(component)").unwrap(), json!(defaults), "doesn't export operon:plugin/reconciler@1.0.0"),
        (puppet_with("assess", "assets"), json!(defaults), "`assess`"),
        (
            puppet_with("operon:plugin/logging", "hacker:socket/connect"),
            json!(defaults),
            "imports `hacker:socket/connect@1.0.0`",
        ),
        (puppet_with("@1.0.0", "@2.0.0"), json!(defaults), "built for operon:plugin@2.0.0"),
        (table_bomb, json!(defaults), "limits.tableElements, 100000"),
        (describing("(func $f (call $f))", "(call $f)"), json!(defaults), "overflowed its stack"),
        (
            describing("", "(loop (br 0))"),
            json!(defaults),
            "describe failed: the plugin ran longer than limits.callTime",
        ),
        (costly(), json!({ "compileTime": "1s" }), "limits.compileTime, 1s"),
        (costly(), json!({ "compileMemory": "64Mi" }), "limits.compileMemory, 64Mi"),
        (costly(), json!({ "component": "1Mi" }), "limits.component"),
    ];
    for (number, (component, limits, expected)) in cases.into_iter().enumerate() {
        operon_client::store::write(&world.api, HOST_NAMESPACE, component.clone()).await.unwrap();
        let mut all_limits = json!(defaults);
        all_limits.as_object_mut().unwrap().extend(limits.as_object().unwrap().clone());
        world
            .patch(
                &Kind::PLUGIN,
                "puppet",
                json!({ "spec": { "source": { "stored": Digest::of(&component) }, "limits": all_limits } }),
            )
            .await;
        assert_has(&world.plugin_becomes("puppet", "InvalidComponent").await, &[expected, "goes on serving"]);
        assert_eq!(world.get(&Kind::PLUGIN, "puppet").await["status"]["revision"], serving);
        world.puppet("p", with_children(&[config_map("child", &number.to_string())]), "ChildrenReady").await;
    }
    world.event("puppet", "InvalidComponent").await;
}

#[tokio::test]
async fn plugins_that_spin_or_compile_hold_up_no_other() {
    let (world, host) = World::serving(&[]).await;
    world.install_puppet(json!({})).await;
    // Longer than the test's patience, so the apps below can't be served by waiting these calls out.
    world.patch(&Kind::PLUGIN, "puppet", json!({ "spec": { "limits": { "callTime": "1h" } } })).await;
    world.plugin_becomes("puppet", "Serving").await;
    for number in 0..80 {
        world.apply(&puppet(&format!("p{number}"), json!({ "render": "loop" }))).await;
    }
    let component = costly();
    operon_client::store::write(&world.api, HOST_NAMESPACE, component.clone()).await.unwrap();
    world
        .apply(&object(&Kind::PLUGIN, "costly", json!({ "spec": { "source": { "stored": Digest::of(&component) } } })))
        .await;
    host.metric_reaches("operon_queue_depth", &["puppet"], 64.0).await;

    for number in 0..10 {
        world.app(&format!("app-{number}"), json!({})).await;
    }
    assert_eq!(host.metric("operon_reconciles_total", &["puppet"]).await, 0.0);
    assert_eq!(host.http("/healthz").await.0, 200);
}
