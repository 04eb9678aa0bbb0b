//! Changing a plugin under live parents.

use std::fs;

use crate::harness::{registry::Registry, *};

const CRD: &str = "puppets.test.operon.dev";

#[tokio::test]
async fn code_then_config_then_the_source_kind_change_under_50_live_apps() {
    const BUDGET: Kind = Kind::known("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", true);
    let (mut world, mut host) = World::serving(&["--all-at-once"]).await;
    world.run_pods().await;
    for number in 0..50 {
        world.apply(&app(&format!("app-{number}"), json!({ "env": { "Number": number.to_string() } }))).await;
    }
    let all_served = async || {
        let plugin = world
            .until(&Kind::PLUGIN, "dotnetapp", |plugin| is_ready(plugin) && plugin["status"]["ready"] == "50/50")
            .await;
        let is_served =
            |app: &&Value| is_ready(app) && app["status"]["operon"]["revision"] == plugin["status"]["revision"];
        eventually("every app to move", async || {
            when(world.list(&APP, "").await.iter().filter(is_served).count(), |moved| *moved == 50)
        })
        .await;
        let pods: Vec<_> = world.list(&POD, "").await.iter().map(|pod| uid(pod).to_owned()).collect();
        (text(&plugin["status"]["revision"]).to_owned(), pods, world.catalog().await)
    };
    eventually("every entry", async || when(world.catalog().await.len(), |entries| *entries == 50)).await;
    let (built_in, pods, catalog) = all_served().await;
    let quiet = world.settled().await;

    let template = repository("samples/templates/dotnetapp.yaml").display().to_string();
    world.operon(&["install", "builtin:template", "--config", &template, "--wait"]).await.ok();
    let (templated, ..) = all_served().await;

    let budget = fs::read_to_string(repository("samples/templates/budget.yaml")).unwrap();
    let config = world.file("with-budget.yaml", fs::read_to_string(&template).unwrap() + &budget);
    let printed = world.operon(&["install", "builtin:template", "--config", &config, "--wait"]).await.ok();
    assert_eq!(
        printed.lines().filter(|line| line.starts_with(['+', '-'])).collect::<Vec<_>>(),
        ["+ plugin  poddisruptionbudgets.policy: get, list, watch, create, patch, delete"]
    );
    let (budgeted, ..) = all_served().await;
    let budgets = world.list(&BUDGET, "").await;
    assert_eq!(budgets.len(), 50);
    world.delete(&BUDGET, "app-0").await;
    world.returns(&BUDGET, &budgets[0]).await;

    let registry = Registry::start(&world).await;
    let component = world.file("template.wasm", with_padding(repository("plugins/builtin/template.wasm"), 1));
    let reference = format!("oci://{}", registry.push(&world, &component, "1").await);
    world
        .operon(&[
            "install",
            &reference,
            "--config",
            &config,
            "--ca-file",
            &registry.ca,
            "--pull-secret",
            "registry",
            "--wait",
        ])
        .await
        .ok();
    let (pulled, pods_now, catalog_now) = all_served().await;
    assert_eq!(world.get(&Kind::PLUGIN, "dotnetapp").await["status"]["source"], *reference);

    assert_eq!(std::collections::BTreeSet::from([built_in, templated, budgeted, pulled]).len(), 4);
    assert_eq!((pods_now, catalog_now), (pods, catalog));
    world.assert_no_child_writes_since(quiet);
    assert!(host.is_running());
}

#[tokio::test]
async fn children_of_a_dropped_kind_are_pruned_across_a_restart_and_its_rights_go_last() {
    let (world, mut host, proxy) = World::proxied(&[]).await;
    let config = |kinds: &[&str], number: u32| {
        let declared = kinds.iter().map(|kind| json!(["v1", kind, format!("{}s", kind.to_lowercase()), true]));
        let children = kinds.iter().map(|kind| json!({ "key": kind, "object": { "apiVersion": "v1", "kind": kind } }));
        json!({ "kinds": declared.collect::<Value>(), "children": children.collect::<Value>(), "number": number })
    };
    world.install_puppet(config(&["ConfigMap", "Secret"], 0)).await;
    world.puppet("p", json!({ "note": "" }), "ChildrenReady").await;

    world
        .patch(
            &Kind::PLUGIN,
            "puppet",
            json!({ "spec": { "rollout": { "allAtOnce": true, "allowIrreversible": true } } }),
        )
        .await;
    let blocked = proxy.inject("DELETE /secrets/", Fault::Refuse(500));
    world.install(&guest("puppet"), config(&["ConfigMap"], 1), &[]).await.ok();
    blocked.is_hit().await;
    host.kill();
    world.patch(&Kind::LEASE, "operon-system/operon", json!({ "spec": { "holderIdentity": "" } })).await;
    assert!(world.get(&Kind::SECRET, "p").await.is_object());
    let host = world.host(&[]).await;
    world.goes(&Kind::SECRET, "p").await;
    eventually("the watch to stop", async || {
        when(host.http("/metrics").await.1.contains(r#"resource="secrets""#), |watched| !watched)
    })
    .await;

    // The rights stay for as long as the first revision is among the five that are kept.
    for number in 2..=6 {
        let printed = world.install(&guest("puppet"), config(&["ConfigMap"], number), &["--wait"]).await.ok();
        assert_has(&printed, &[if number < 6 { "\n  plugin  secrets" } else { "\n- plugin  secrets" }]);
    }
    assert!(
        world
            .list(&Kind::CLUSTER_ROLE, "operon.dev/plugin=puppet")
            .await
            .iter()
            .all(|role| role["rules"][0]["resources"][0] != "secrets")
    );
}

fn with_fields(fields: Value) -> Value {
    let mut spec = json!({ "type": "object", "properties": fields });
    spec["properties"]["childless"] = json!({ "type": "boolean" });
    json!({ "spec": spec })
}

#[tokio::test]
async fn a_schema_may_grow_but_never_loses_what_users_stored() {
    let (world, _host) = World::serving(&[]).await;
    let (size, colour) = (json!({ "type": "integer" }), json!({ "type": "string" }));
    let (first, second) =
        (with_fields(json!({ "size": size })), with_fields(json!({ "size": size, "colour": colour })));
    world.install_puppet(first.clone()).await;
    world.install_puppet(second.clone()).await;
    let spec = json!({ "childless": true, "size": 7, "colour": "red" });
    eventually("the new field", async || {
        world.api.apply(&PUPPET, &puppet("p", spec.clone())).await.map_err(|error| error.to_string())
    })
    .await;
    world.becomes(&PUPPET, "p", "ChildrenReady").await;

    let crd = world.get(&Kind::CRD, CRD).await;
    let (mut required, mut cluster_scoped) = (second.clone(), second.clone());
    (required["spec"]["required"], cluster_scoped["scope"]) = (json!(["colour"]), "Cluster".into());
    for (config, expected) in [
        (with_fields(json!({ "colour": colour })), "spec.size is removed"),
        (with_fields(json!({ "size": colour, "colour": colour })), "spec.size changes from integer to string"),
        (required, "spec.colour becomes required"),
        (cluster_scoped, "spec.scope changes"),
        (
            with_fields(json!({ "size": { "type": "integer", "maximum": 5 }, "colour": colour })),
            "in default/p, spec.size: must be at most 5",
        ),
    ] {
        world
            .k(&format!(
                r#"patch plugin puppet --type=json -p [{{"op":"add","path":"/spec/config","value":{config}}}]"#
            ))
            .await;
        assert_has(&world.plugin_becomes("puppet", "IncompatibleCrd").await, &[expected, "goes on serving"]);
    }
    assert_eq!(world.get(&Kind::CRD, CRD).await["spec"], crd["spec"]);

    // A tighter rule that no object breaks is taken, and goes again with its revision.
    world.install_puppet(with_fields(json!({ "size": { "type": "integer", "maximum": 7 }, "colour": colour }))).await;
    assert_ne!(world.get(&Kind::CRD, CRD).await["spec"], crd["spec"]);
    world.operon(&["rollout", "undo", "puppet"]).await.ok();
    world.until(&Kind::CRD, CRD, |now| now["spec"] == crd["spec"]).await;

    // Going back keeps the newer field, even when a GitOps tool applies the older CRD.
    world.install_puppet(first.clone()).await;
    let older = world.install(&guest("puppet"), first, &["--dry-run"]).await.ok();
    world.k(&format!("apply -f {}", world.file("older.yaml", older))).await;
    world.until(&Kind::CRD, CRD, |now| now["spec"] == crd["spec"]).await;
    world.settled().await;
    world.patch(&PUPPET, "p", json!({ "spec": { "size": 8 } })).await;
    assert_eq!(world.until(&PUPPET, "p", is_observed).await["spec"]["colour"], "red");

    // The stored objects count even when the Plugin is new and only its CRD is old.
    world.operon(&["uninstall", "puppet"]).await.ok();
    let tighter = with_fields(json!({ "size": { "type": "integer", "maximum": 5 } }));
    assert_has(&world.install(&guest("puppet"), tighter, &["--wait"]).await.failed(), &["in default/p, spec.size"]);
}

#[tokio::test]
async fn install_keeps_the_config_unless_given_one_and_uninstall_keeps_the_crd_unless_told() {
    let (mut world, mut host) = World::serving(&[]).await;
    world.run_pods().await;
    world.install("builtin:dotnetapp", json!({ "labels": { "team": "web" } }), &["--wait"]).await.ok();
    assert_has(&world.operon(&["install", "builtin:dotnetapp"]).await.ok(), &["Plugin dotnetapp unchanged"]);
    world.app("greeter", json!({})).await;
    assert_eq!(world.get(&DEPLOYMENT, "greeter").await["metadata"]["labels"]["team"], "web");

    host.stop().await;
    assert_has(&world.operon(&["uninstall", "dotnetapp"]).await.ok(), &["CRD dotnetapps.apps.operon.dev kept"]);
    assert!(
        world.get(&Kind::PLUGIN, "dotnetapp").await.is_null()
            && world.get(&APP, "greeter").await["metadata"]["finalizers"].is_null()
    );
    assert!(world.get(&DEPLOYMENT, "greeter").await.is_object());
    assert_has(&world.operon(&["uninstall", "dotnetap"]).await.failed(), &["there is no Plugin dotnetap"]);

    world.operon(&["uninstall", "dotnetapp", "--delete-crd-and-workloads"]).await.ok();
    world.goes(&Kind::CRD, "dotnetapps.apps.operon.dev").await;
    world.goes(&DEPLOYMENT, "greeter").await;
}
