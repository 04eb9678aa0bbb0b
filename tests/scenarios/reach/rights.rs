//! Roles and bindings as children.

use super::{THING, install, thing, things_with_objects};
use crate::harness::*;

const PLUGIN: &str = "--as=system:serviceaccount:operon-system:plugin-thing";

fn template(delegates: Value) -> Value {
    let kinds = [Kind::ROLE, Kind::ROLE_BINDING, Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING, Kind::SECRET];
    merged(things_with_objects(&kinds), json!({ "delegates": delegates }))
}

fn rules(resource: &str) -> Value {
    json!([{ "apiGroups": [""], "resources": [resource], "verbs": ["get"] }])
}

fn role(kind: &Kind, name: &str, resource: &str) -> Value {
    object(kind, name, json!({ "rules": rules(resource) }))
}

fn binding(kind: &Kind, role: &Kind, name: &str) -> Value {
    let subjects = json!([{ "kind": "User", "name": "tenant" }]);
    object(kind, &format!("to-{name}"), json!({ "roleRef": { "kind": role.name, "name": name }, "subjects": subjects }))
}

async fn may(world: &World, who: &str, what: &str) -> bool {
    world.kubectl(&["auth", "can-i", who].into_iter().chain(what.split(' ')).collect::<Vec<_>>()).await.stdout
        == "yes\n"
}

#[tokio::test]
async fn an_undeclared_right_is_missing_rbac_on_the_plugin_until_it_is_declared() {
    let (world, _host) = World::serving(&[]).await;
    let installed = world.install("builtin:template", template(Value::Null), &["--wait"]).await;
    assert_has(&installed.stderr, &["declares no rights to hand on"]);
    let wanted = [role(&Kind::ROLE, "reader", "endpoints"), binding(&Kind::ROLE_BINDING, &Kind::ROLE, "reader")];
    thing(&world, "a", &wanted, "MissingRbac").await;
    assert_has(&world.plugin_becomes("thing", "MissingRbac").await, &["default/a", "endpoints", "`delegates`"]);

    let declared = json!({ "rules": [rules("endpoints")[0], { "nonResourceURLs": ["/metrics"], "verbs": ["get"] }] });
    let printed = install(&world, template(declared), json!({ "rollout": { "bake": "1ms" } })).await;
    assert_has(&printed, &["+ plugin  hands on endpoints: get", "+ plugin  hands on /metrics: get"]);
    world.becomes(&THING, "a", "ChildrenReady").await;
    assert!(may(&world, "--as=tenant", "get endpoints").await);

    let roles = world.k("get clusterroles -l operon.dev/plugin=thing -o name").await;
    world.k(&format!("delete {}", roles.lines().find(|role| role.contains("to.hand.on")).unwrap())).await;
    eventually("the right to lapse", async || when(may(&world, PLUGIN, "get endpoints").await, |may| !may)).await;
    thing(&world, "b", &[role(&Kind::ROLE, "second", "endpoints")], "MissingRbac").await;
    world
        .until(&Kind::PLUGIN, "thing", |plugin| condition(plugin, "Ready").to_string().contains("operon grant thing"))
        .await;
    world.operon(&["grant", "thing"]).await.ok();
    world.becomes(&THING, "b", "ChildrenReady").await;
}

#[tokio::test]
async fn a_tenant_gets_no_more_than_is_declared_not_even_what_the_plugin_holds_itself() {
    let (world, _host) = World::serving(&[]).await;
    let declared = json!({ "rules": rules("endpoints"), "clusterRoles": ["system:discovery"] });
    install(&world, template(declared), json!({ "grants": { "clusterScoped": true } })).await;
    assert!(may(&world, PLUGIN, "get secrets").await);
    for never in ["escalate roles", "escalate clusterroles", "bind clusterroles/cluster-admin"] {
        assert!(!may(&world, PLUGIN, never).await, "{never}");
    }
    world.k("create role theirs --verb=get --resource=secrets").await;
    let gathering = object(&Kind::CLUSTER_ROLE, "all", json!({ "aggregationRule": { "clusterRoleSelectors": [{}] } }));
    for (beyond, named) in [
        (role(&Kind::ROLE, "r", "secrets"), "`get` on secrets"),
        (role(&Kind::CLUSTER_ROLE, "r", "*"), "`get` on *"),
        (gathering, "aggregationRule"),
        (binding(&Kind::ROLE_BINDING, &Kind::ROLE, "theirs"), "the Role theirs"),
        (binding(&Kind::CLUSTER_ROLE_BINDING, &Kind::CLUSTER_ROLE, "cluster-admin"), "the ClusterRole cluster-admin"),
    ] {
        assert_has(&thing(&world, "a", &[beyond], "MissingRbac").await, &[named]);
    }
    world.plugin_becomes("thing", "MissingRbac").await;
    // A role of its own by that name doesn't make the other one its own.
    let posing = [role(&Kind::ROLE, "theirs", "endpoints"), binding(&Kind::ROLE_BINDING, &Kind::ROLE, "theirs")];
    thing(&world, "a", &posing, "ChildConflict").await;
    assert!(!may(&world, "--as=tenant", "get secrets").await);

    let within = [
        role(&Kind::CLUSTER_ROLE, "r", "endpoints"),
        binding(&Kind::CLUSTER_ROLE_BINDING, &Kind::CLUSTER_ROLE, "r"),
        binding(&Kind::ROLE_BINDING, &Kind::CLUSTER_ROLE, "system:discovery"),
    ];
    thing(&world, "a", &within, "ChildrenReady").await;
    world.plugin_becomes("thing", "Serving").await;
    let everything = json!({ "rules": [{ "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"] }] });
    assert_has(&world.install("builtin:template", template(everything), &[]).await.failed(), &["`escalate`"]);
}
