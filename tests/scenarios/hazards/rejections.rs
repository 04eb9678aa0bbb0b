use base64::{Engine, prelude::BASE64_STANDARD};

use crate::harness::*;

const NO_RETRY: [&str; 3] = ["--backoff=1h", "--max-backoff=1h", "--resync=200ms"];

async fn with_puppets(flags: &[&str]) -> (World, Host) {
    let (world, host) = World::serving(flags).await;
    world.install_puppet(json!({})).await;
    (world, host)
}

fn secret(string_data: Value) -> Value {
    object(&Kind::SECRET, "s", json!({ "stringData": string_data }))
}

#[tokio::test]
async fn a_child_that_the_server_rejects_is_named_with_its_field_and_nothing_is_pruned() {
    let (world, _host) = with_puppets(&NO_RETRY).await;
    world
        .puppet(
            "p",
            with_children(&[config_map("old", "1"), config_map("sibling", "1"), service("steady")]),
            "ChildrenReady",
        )
        .await;
    for (container, field) in [
        (
            json!({ "env": [{ "name": "A", "value": "1" }, { "name": "A", "value": "2" }] }),
            r#"duplicate entries for key [name="A"]"#,
        ),
        (json!({ "imagePullPolicyy": "Always" }), "imagePullPolicyy"),
        (json!({ "ports": [{ "containerPort": "http" }] }), "containerPort"),
        (json!({ "ports": [{ "containerPort": 70000 }] }), "containers[0].ports[0].containerPort"),
        (json!({ "resources": { "limits": { "cpu": "lots" } } }), "quantities must match"),
    ] {
        let spec = with_children(&[config_map("sibling", "2"), deployment("d", "d", container), service("steady")]);
        assert_has(&world.puppet("p", spec, "ChildRejected").await, &["Deployment default/d", field]);
        assert_eq!(
            world.get(&CONFIG_MAP, "sibling").await["data"]["key"],
            "1",
            "children change together or not at all"
        );
    }
    let steady = world.get(&SERVICE, "steady").await;
    world.delete(&SERVICE, "steady").await;
    world.returns(&SERVICE, &steady).await;
    let quiet = world.settled().await;
    let_pass(1.0).await;
    world.assert_no_writes_since(quiet);
    assert!(world.get(&CONFIG_MAP, "old").await.is_object());
}

#[tokio::test]
async fn a_status_that_does_not_fit_the_crd_is_the_plugins_error() {
    let (world, _host) = with_puppets(&NO_RETRY).await;
    // The words are the API server's.
    let note = if world.cluster.minor_version() < 34 { "note in body" } else { "status.note" };
    for (status, field) in [(json!({ "note": 7 }), note), (json!({ "nota": "bene" }), "status.nota")] {
        assert_has(&world.puppet("p", json!({ "childless": true, "status": status }), "InvalidOutput").await, &[field]);
    }
    world.settled().await;
}

#[tokio::test]
async fn a_key_that_leaves_string_data_leaves_the_secret_and_edits_are_undone() {
    let (world, _host) = with_puppets(&[]).await;
    world.puppet("p", with_children(&[secret(json!({ "a": "first", "b": "second" }))]), "ChildrenReady").await;
    world.puppet("p", with_children(&[secret(json!({ "a": "third" }))]), "ChildrenReady").await;
    let wanted = json!({ "a": BASE64_STANDARD.encode("third") });
    assert_eq!(world.get(&Kind::SECRET, "s").await["data"], wanted);
    world.patch(&Kind::SECRET, "s", json!({ "data": { "a": "eA==" } })).await;
    world.until(&Kind::SECRET, "s", |secret| secret["data"] == wanted).await;
}

#[tokio::test]
async fn secret_values_reach_no_log_event_or_status() {
    let (world, host) = with_puppets(&NO_RETRY).await;
    let password = "correct-horse-battery";
    let mut spec = with_children(&[secret(json!({ "password": password }))]);
    (spec["log"], spec["status"]) =
        (format!("using {password}").into(), json!({ "note": format!("it is {password}") }));
    world.puppet("p", spec.clone(), "ChildrenReady").await;
    let mut statuses = world.get(&PUPPET, "p").await["status"].to_string();

    let mut rejected = with_children(&[
        secret(json!({ "password": password })),
        deployment("d", "d", json!({ "imagePullPolicy": password })),
    ]);
    rejected["log"] = spec["log"].clone();
    statuses += &world.puppet("p", rejected, "ChildRejected").await;
    spec["render"] = "blab".into();
    statuses += &world.puppet("p", spec, "PluginTrapped").await;
    world.event("p", "PluginTrapped").await;

    for said in [statuses, host.log(), Value::from(world.list(&Kind::EVENT, "").await).to_string()] {
        assert_has(&said, &["***"]);
        assert!(!said.contains(password) && !said.contains(&BASE64_STANDARD.encode(password)), "{said}");
    }
}

#[tokio::test]
async fn an_edit_that_makes_the_merge_invalid_is_reported_with_its_manager() {
    let (world, _host) = World::serving(&NO_RETRY).await;
    world.app("greeter", json!({})).await;
    let port = |number: u16| {
        format!(
            r#"patch service greeter --type=json -p [{{"op":"replace","path":"/spec/ports/0/port","value":{number}}}]"#
        )
    };
    world.k(&port(8000)).await;
    assert_has(
        &world.becomes(&APP, "greeter", "ChildRejected").await,
        &["Service default/greeter", "spec.ports was also changed by kubectl-patch"],
    );
    world.settled().await;
    world.k(&port(80)).await;
    world.becomes(&APP, "greeter", "WaitingForReplicas").await;
}

#[tokio::test]
async fn an_immutable_change_recreates_only_where_allowed_and_only_for_that_reason() {
    let (world, _host) = with_puppets(&NO_RETRY).await;
    let spec = |selector: &str, container: Value, recreate: bool| json!({ "children": [{ "key": "d", "object": deployment("d", selector, container), "recreate": recreate }] });
    world.puppet("p", spec("one", json!({}), false), "WaitingForReplicas").await;
    let first = world.get(&DEPLOYMENT, "d").await;

    assert_has(
        &world.puppet("p", spec("two", json!({}), false), "ImmutableField").await,
        &["spec.selector", "doesn't allow recreating"],
    );
    for selector in ["one", "two"] {
        world.puppet("p", spec(selector, json!({ "imagePullPolicy": "Sometimes" }), true), "ChildRejected").await;
    }
    let policy = forbid(&world, "deployments", "CREATE", &deployment("probe", "probe", json!({}))).await;
    assert_has(
        &world.puppet("p", spec("two", json!({}), true), "ImmutableField").await,
        &["its replacement is refused"],
    );
    assert_eq!(uid(&world.get(&DEPLOYMENT, "d").await), uid(&first));

    world.k(&format!("delete validatingadmissionpolicybinding {policy}")).await;
    eventually("the policy to lapse", async || {
        world
            .api
            .try_create(&DEPLOYMENT, &deployment("probe", "probe", json!({})))
            .await
            .map_err(|error| error.to_string())
    })
    .await;
    world.puppet("p", spec("three", json!({}), true), "WaitingForReplicas").await;
    assert_eq!(world.returns(&DEPLOYMENT, &first).await["spec"]["selector"]["matchLabels"]["app"], "three");
}

/// Has an admission policy deny an operation, waits until it denies `probe`, and returns the policy's name.
async fn forbid(world: &World, resource: &str, operation: &str, probe: &Value) -> String {
    world.restrict(resource, (resource, operation), "false").await;
    eventually("the policy to hold", async || {
        when(world.api.try_create(&kind_of(probe), probe).await.is_err(), |denied| *denied)
    })
    .await;
    resource.into()
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_not_made_twice() {
    let (world, _host, proxy) = World::proxied(&["--backoff=100ms"]).await;
    let targets = ["/dotnetapps/greeter?", "/deployments/", "/services/", "/dotnetapps/greeter/status", "/configmaps"];
    let lost = targets.map(|target| proxy.inject_once(&format!("{target} !GET !WATCH"), Fault::LoseReply));
    world.apply(&app("greeter", json!({}))).await;
    world.becomes(&APP, "greeter", "WaitingForReplicas").await;
    world.catalog_becomes(&["default.greeter"]).await;
    world.settled().await;
    assert_eq!(lost.each_ref().map(|fault| fault.hits()), [1; 5]);
    assert_eq!(world.get(&APP, "greeter").await["metadata"]["finalizers"], json!(["operon.dev/cleanup"]));
    assert_eq!(world.get(&DEPLOYMENT, "greeter").await["metadata"]["generation"], 1);
    assert!(!world.audit().iter().any(|write| write.verb == "delete"));
}
