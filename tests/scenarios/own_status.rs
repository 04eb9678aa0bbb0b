//! Plugins that go on from the parent's own status, in a host, a preview and a case.

use crate::{
    harness::*,
    spared::{THING, note, workload},
};

const OWN: &str = "(parent | dig('status.ready', 0))";

/// A template with one ConfigMap and the [`crd`], and then `more`.
fn things(more: Value) -> Value {
    let children = json!({ "note": { "template": note("{{ metadata.name }}", "0") } });
    merged(json!({ "name": "things", "api": { "crd": "crd.json" }, "children": children }), more)
}

/// The status counts up to `last`, and the parent is ready there.
fn counting_to(last: u32) -> Value {
    things(json!({
        "status": { "ready": { "value": format!("[{OWN} + 1, {last}] | min") } },
        "children": { "note": { "ready": format!("{OWN} == {last}") } },
    }))
}

/// The parent is ready once it has a condition of the template's.
fn awaiting_its_condition() -> Value {
    let is_there = "parent | dig('status.conditions', []) | selectattr('type', 'eq', 'Seen') | list | length > 0";
    things(json!({
        "conditions": { "Seen": { "value": "true", "reason": "'Seen'" } },
        "children": { "note": { "ready": is_there } },
    }))
}

/// A host that serves the Ready Thing `shop` from `config`.
async fn serving_shop(flags: &[&str], config: Value) -> (World, Host) {
    let (world, host) = World::serving(&[&["--resync=1h"], flags].concat()).await;
    world.file("crd.json", crd());
    world.install("builtin:template", config, &["--wait"]).await.ok();
    world.apply(&object(&THING, "shop", json!({ "spec": {} }))).await;
    world.until(&THING, "shop", is_ready).await;
    (world, host)
}

/// With a CRD of its own, a template sees the whole parent. This one's status has the number `ready`.
fn crd() -> String {
    let status = json!({ "type": "object", "properties": { "ready": { "type": "integer" } } });
    let schema = json!({ "type": "object", "properties": { "spec": { "type": "object" }, "status": status } });
    let crd = json!({ "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": {
        "group": "example.com", "scope": "Namespaced", "names": { "kind": "Thing", "plural": "things" },
        "versions": [{ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } }],
    } });
    crd.to_string()
}

#[tokio::test]
async fn an_assessment_goes_on_from_the_parents_own_status_at_once() {
    let (world, _host) = serving_shop(&["--all-at-once"], things(json!({}))).await;
    world.settled().await;

    // The render stays the same until the last step, and no watch has anything to report.
    let mut config = counting_to(3);
    config["children"]["last"] = json!({ "when": format!("{OWN} == 3"), "template": note("last", "0") });
    world.install("builtin:template", config, &["--wait"]).await.ok();
    world.exists(&CONFIG_MAP, "last").await;
    world.until(&THING, "shop", |thing| is_ready(thing) && thing["status"]["ready"] == 3).await;
}

#[tokio::test]
async fn a_render_follows_the_parents_own_status_at_once_but_backs_off_from_one_that_never_rests() {
    let (world, host) = World::serving(&["--resync=1h", "--all-at-once", "--backoff=1s"]).await;
    world.file("crd.json", crd());
    let (name, own) = ("{{ metadata.name }}", OWN);
    let mut config = json!({
        "name": "things",
        "api": { "crd": "crd.json" },
        "status": { "ready": { "value": "children | dig('workload.status.readyReplicas', 0)" } },
        "children": { "workload": { "template": workload(name) }, "note": { "template": note(name, &format!("{{{{ {own} }}}}")) } },
    });
    world.install("builtin:template", config.clone(), &["--wait"]).await.ok();
    world.apply(&object(&THING, "shop", json!({ "spec": {} }))).await;
    let deployment = Name::of(&world.exists(&DEPLOYMENT, "shop").await);
    world.settled_with(&[DEPLOYMENT]).await;
    for ready in [2, 1] {
        let status = json!({ "status": { "replicas": 2, "readyReplicas": ready } });
        world.api.merge_status(&DEPLOYMENT, &deployment, &status).await.unwrap();
        world.until(&CONFIG_MAP, "shop", |note| text(&note["data"]["ready"]).parse() == Ok(ready)).await;
    }

    // A first status counts too, though the render had none to look at.
    let mut late = config.clone();
    for child in ["workload", "note"] {
        late["children"][child]["when"] = "metadata.name == 'shop' or parent.status is defined".into();
    }
    world.install("builtin:template", late, &["--wait"]).await.ok();
    world.apply(&object(&THING, "late", json!({ "spec": {} }))).await;
    world.exists(&CONFIG_MAP, "late").await;

    // No child is written for this counter, so no child's backoff slows it down.
    config["status"]["ready"]["value"] = format!("{own} + 1").into();
    (config["catalog"], config["children"]["note"]["template"]) = (own.into(), note(name, "0").into());
    world.install("builtin:template", config, &["--wait"]).await.ok();
    world.until(&THING, "shop", |thing| thing["status"]["ready"].as_u64() > Some(13)).await;
    host.says("Further steps back off").await;
    world.settled().await;
    let reconciles = host.metric("operon_reconciles_total", &["things"]).await;
    assert!(reconciles < 100.0, "{reconciles} reconciles");
}

#[tokio::test]
async fn a_long_walk_reaches_its_end_without_a_resync() {
    serving_shop(&["--backoff=100ms"], counting_to(13)).await;
}

#[tokio::test]
async fn a_preflight_follows_the_plugins_conditions_and_as_many_steps_as_a_host_takes_at_once() {
    let (world, _host) = serving_shop(&[], things(json!({}))).await;
    for config in [awaiting_its_condition(), counting_to(10)] {
        world.install("builtin:template", config, &["--wait", "--set=rollout.bake=0s"]).await.ok();
    }
    world.until(&THING, "shop", |thing| is_ready(thing) && thing["status"]["ready"] == 10).await;
}

/// The parent is ready once it reads the ConfigMap `page-1`, which only its own status names.
fn reading_by_its_status() -> Value {
    things(json!({
        "status": { "ready": { "value": "1" } },
        "reads": { "page": { "apiVersion": "v1", "kind": "ConfigMap", "name": format!("'page-' ~ {OWN}") } },
        "children": { "note": { "ready": "related.page is not none" } },
    }))
}

#[tokio::test]
async fn what_is_read_follows_the_parents_own_status() {
    let (world, _host) = serving_shop(&["--all-at-once"], things(json!({}))).await;
    world.apply(&config_map("page-1", "")).await;
    world.settled_with(&[CONFIG_MAP]).await;
    world.install("builtin:template", reading_by_its_status(), &["--wait"]).await.ok();
    world.until(&THING, "shop", |thing| is_ready(thing) && thing["status"]["ready"] == 1).await;
}

#[tokio::test]
async fn a_delay_holds_back_only_the_assessment_and_a_preview_looks_past_it() {
    let (world, _host) = World::serving(&["--resync=1h"]).await;
    world.install_puppet(json!({ "reads": [["v1", "ConfigMap", "configmaps", true]] })).await;
    for page in 1..=5 {
        world.apply(&config_map(&format!("page-{page}"), &format!("text {page}"))).await;
    }
    let reading = |name: &str, delay: u32| {
        let more = json!({ "reads": [{ "kind": "ConfigMap", "name": name }], "requeue": delay, "status": { "note": "<observed>" } });
        puppet("p", merged(with_children(&[config_map("seen", "<related>")]), more))
    };
    for generation in 1..=4 {
        world.apply(&reading("page-<observed>", 3600 + generation)).await;
        world.until(&CONFIG_MAP, "seen", |seen| seen["data"]["key"] == format!("text {generation}")).await;
        world.settled().await;
    }

    // Only an assessment that has seen the fifth generation's status puts that in the note.
    let edit = world.file("edit.json", reading("page-<note>", 3600).to_string());
    assert_has(&world.operon(&["diff", "-f", &edit]).await.stdout, &["text 4 → text 5"]);
}

#[tokio::test]
async fn a_preview_says_when_its_steps_have_run_out() {
    let (world, _host) = serving_shop(&["--backoff=100ms", "--all-at-once"], things(json!({}))).await;
    let changed = json!({ "children": { "note": { "template": note("{{ metadata.name }}", "1") } } });
    let edit = world.file("edit.json", object(&THING, "new", json!({ "spec": {} })).to_string());
    for (last, is_cut_short) in [(13, true), (5, false)] {
        let config = merged(counting_to(last), changed.clone());
        let file = world.file("walk.json", config.to_string());
        let fleet = world.operon(&["diff", "builtin:template", "--config", &file]).await.stdout;
        world.install("builtin:template", config, &["--wait"]).await.ok();
        for said in [fleet, world.operon(&["diff", "-f", &edit]).await.stdout] {
            assert_eq!(said.contains("hasn't rested after 10 steps"), is_cut_short, "{said}");
        }
    }
}

#[tokio::test]
async fn a_status_that_comes_back_through_what_the_plugin_reads_is_written_once_a_second_at_most() {
    let config = things(json!({
        "status": { "ready": { "value": "(related.itself | dig('status.ready', 0)) + 1" } },
        "reads": { "itself": { "apiVersion": "example.com/v1", "kind": "Thing", "name": "metadata.name" } },
    }));
    let (world, _host) = serving_shop(&[], config).await;
    let count = |thing: &Value| thing["status"]["ready"].as_u64().unwrap();
    // Rounds come at once again after any change to a child, as when a new CRD's owner references are completed.
    eventually("a spell with one write a second at most", async || {
        let (since, before) = (std::time::Instant::now(), count(&world.get(&THING, "shop").await));
        let_pass(3.0).await;
        let writes = count(&world.get(&THING, "shop").await) - before;
        when(writes, |writes| (1..=since.elapsed().as_secs() + 1).contains(writes))
    })
    .await;
}

#[tokio::test]
async fn steps_that_follow_edits_to_what_the_plugin_reads_bring_no_backoff() {
    let page = "(related.page | dig('metadata.labels.n', 0) | int)";
    let config = things(json!({
        "status": { "ready": { "value": page } },
        "reads": { "page": { "apiVersion": "v1", "kind": "ConfigMap", "name": "'page'" } },
        "children": { "note": { "ready": format!("{OWN} == {page}") } },
    }));
    let (world, host) = serving_shop(&["--backoff=5m"], config).await;
    world.apply(&config_map("page", "")).await;
    world.settled_with(&[CONFIG_MAP]).await;
    for n in 1..=80 {
        world.patch(&CONFIG_MAP, "page", json!({ "metadata": { "labels": { "n": n.to_string() } } })).await;
        let_pass(0.2).await;
    }
    world.until(&THING, "shop", |thing| is_ready(thing) && thing["status"]["ready"] == 80).await;
    assert!(!host.log().contains("Further steps back off"), "{}", host.log());
}

#[test]
fn a_case_is_judged_where_the_status_rests_and_one_that_never_does_moves_once_a_step() {
    let desk = Desk::new();
    desk.write("crd.json", crd());
    let counter = things(json!({ "status": { "ready": { "value": format!("{OWN} + 1") } } }));
    let at = |count: u32| json!({ "ready": true, "status": { "ready": count } });
    for (config, case) in [
        (counting_to(10), json!({ "expect": at(10) })),
        (awaiting_its_condition(), json!({ "expect": { "ready": true } })),
        (reading_by_its_status(), json!({ "related": [config_map("page-1", "")], "expect": at(1) })),
        (counter, json!({ "expect": at(1), "steps": [{ "expect": at(2) }] })),
    ] {
        desk.write("config.json", config.to_string());
        desk.write("case.json", merged(case, json!({ "parent": { "spec": {} } })).to_string());
        assert_has(&desk.operon("test builtin:template --config config.json case.json").stdout, &["1 passed"]);
    }
}

/// Has an admission policy deny each status of a Thing but those that `allowed` holds for.
async fn restrict_status(world: &World, allowed: &str) {
    world.restrict("statuses", ("things/status", "UPDATE"), allowed).await;
    let probe = r#"patch thing shop --subresource=status --dry-run=server --type=merge -p {"status":{"ready":1}}"#;
    let probe = Vec::from_iter(probe.split(' '));
    eventually("the policy to hold", async || {
        when(world.kubectl(&probe).await.stderr, |said| said.contains("not today"))
    })
    .await;
}

#[tokio::test]
async fn a_policy_that_refuses_the_status_for_a_while_doesnt_fail_the_revision() {
    let (world, _host) = serving_shop(&["--backoff=100ms"], things(json!({}))).await;
    restrict_status(&world, "!has(object.status.ready)").await;
    let mut config = counting_to(1);
    config["children"]["note"]["template"] = note("{{ metadata.name }}", "1").into();
    let lift = async {
        assert_has(&world.becomes(&THING, "shop", "Forbidden").await, &["can't write the status", "not today"]);
        let_pass(2.0).await;
        world.k("delete validatingadmissionpolicy statuses").await;
    };
    let (installed, ()) =
        tokio::join!(world.install("builtin:template", config, &["--wait", "--set=rollout.bake=0s"]), lift);
    installed.ok();
    world.until(&THING, "shop", |thing| is_ready(thing) && thing["status"]["ready"] == 1).await;
}

#[tokio::test]
async fn a_status_that_cant_be_written_at_all_is_announced_once_and_a_rollout_points_to_that() {
    let (world, host) = serving_shop(&["--backoff=100ms"], things(json!({}))).await;
    restrict_status(&world, "false").await;
    world.apply(&object(&THING, "mute", json!({ "spec": {} }))).await;
    assert_has(&world.event("mute", "Forbidden").await, &["can't write the status", "not today"]);
    host.metric_reaches("operon_reconcile_errors_total", &["things", "Forbidden"], 4.0).await;
    assert_eq!(host.log().matches("Forbidden: can't write").count(), 1, "{}", host.log());
    let changed = things(json!({ "children": { "note": { "template": note("{{ metadata.name }}", "1") } } }));
    let said = world.install("builtin:template", changed, &["--wait", "--set=rollout.deadline=3s"]).await.failed();
    assert_has(&said, &["default/shop (not Ready after 3s. Its status is still from before"]);
    world.k("delete validatingadmissionpolicy statuses").await;
    world.until(&THING, "mute", is_ready).await;
}
