//! The default plugin, through the API server.

use crate::harness::*;

#[tokio::test]
async fn the_crd_defaults_validates_and_explains() {
    let (world, _host) = World::serving(&[]).await;
    assert_eq!(
        world.app("plain", json!({})).await["spec"],
        json!({ "image": "greeter:1", "port": 8080, "healthPath": "/healthz" })
    );
    for (name, spec, expected) in [
        ("a", json!({ "image": "" }), "spec.image"),
        ("a", json!({ "replicas": -1 }), "spec.replicas"),
        ("a", json!({ "port": 65536 }), "spec.port"),
        ("a", json!({ "healthPath": "healthz" }), "spec.healthPath"),
        ("a", json!({ "env": { "A=B": "c" } }), "can't be empty or contain '='"),
        ("a", json!({ "envFrom": [{}] }), "either configMapRef or secretRef"),
        ("a", json!({ "resources": { "limits": { "memory": "128MB" } } }), "spec.resources.limits.memory"),
        ("1st", json!({}), "also names a Service"),
        ("my.app", json!({}), "also names a Service"),
        (&"a".repeat(64), json!({}), "at most 63"),
    ] {
        assert_has(&world.api.apply(&APP, &app(name, spec)).await.unwrap_err().to_string(), &[expected]);
    }
    assert_has(
        &world.api.apply(&APP, &object(&APP, "a", json!({ "spec": {} }))).await.unwrap_err().to_string(),
        &["spec.image: Required"],
    );
    let explained = eventually("the schema", async || {
        when(world.kubectl(&["explain", "dotnetapp.spec"]).await, |ran| ran.code == Some(0))
    })
    .await;
    assert_has(&explained.stdout, &["The path that the readiness probe requests", "Secrets with credentials"]);
}

#[tokio::test]
async fn every_field_reaches_the_children_as_render_prints_them() {
    let (world, _host) = World::serving(&[]).await;
    let spec = json!({
        "replicas": 3,
        "port": 5000,
        "healthPath": "/ready",
        "env": { "Logging__Level": "no", "Text": "a: \"b\"\n{{ c }}" },
        "envFrom": [{ "secretRef": { "name": "db", "optional": true } }, { "prefix": "X_", "configMapRef": { "name": "flags" } }],
        "imagePullSecrets": [{ "name": "registry" }],
        "resources": { "requests": { "cpu": "250m" }, "limits": { "memory": "1Gi" } },
    });
    let name = "a".repeat(63);
    world.app(&name, spec.clone()).await;
    let deployment = world.get(&DEPLOYMENT, &name).await;
    let live = container(&deployment);
    assert_eq!(live["envFrom"], spec["envFrom"]);
    assert_eq!(
        live["resources"],
        json!({ "requests": { "cpu": "250m", "memory": "64Mi" }, "limits": { "memory": "1Gi" } })
    );
    assert_eq!(
        (&live["ports"][0]["containerPort"], &live["readinessProbe"]["httpGet"]["path"]),
        (&json!(5000), &json!("/ready"))
    );
    assert_eq!(deployment["spec"]["template"]["spec"]["imagePullSecrets"], spec["imagePullSecrets"]);

    // kubectl reads the printed YAML as exactly what the host applied.
    let printed = world
        .operon(&["render", "builtin:dotnetapp", "-f", &world.file("app.json", app(&name, spec).to_string())])
        .await
        .ok();
    let applied = world
        .kubectl(&["apply", "--server-side", "--field-manager=reader", "-f", &world.file("children.yaml", printed)])
        .await;
    assert_has(&applied.ok(), &["deployment.apps/", "service/"]);
    assert_eq!(world.get(&DEPLOYMENT, &name).await["metadata"]["generation"], deployment["metadata"]["generation"]);
}

#[tokio::test]
async fn replicas_that_are_left_out_belong_to_whoever_scales() {
    let (world, _host) = World::serving(&[]).await;
    let replicas = async |name| world.get(&DEPLOYMENT, name).await["spec"]["replicas"].clone();
    world.app("new", json!({})).await;
    assert_eq!(replicas("new").await, 1);

    world.app("old", json!({ "replicas": 12 })).await;
    for image in ["greeter:1", "greeter:2"] {
        world.app("old", json!({ "image": image })).await;
        assert_eq!(replicas("old").await, 12);
    }
    let quiet = world.settled().await;
    world.k("scale deployment old new --replicas=7").await;
    let_pass(1.5).await;
    world.assert_no_child_writes_since(quiet);
    world.app("old", json!({ "image": "greeter:3" })).await;
    assert_eq!([replicas("old").await, replicas("new").await], [7, 7]);

    world.app("old", json!({ "replicas": 2 })).await;
    assert_eq!(replicas("old").await, 2);
}

#[tokio::test]
async fn the_config_sets_defaults_and_can_turn_the_catalog_off() {
    let (world, _host) = World::serving(&["--all-at-once"]).await;
    world.app("greeter", json!({})).await;
    world.catalog_becomes(&["default.greeter"]).await;
    let config = json!({ "catalog": false, "env": { "Region": "north" }, "labels": { "team": "web" }, "resources": { "limits": { "memory": "192Mi" } } });
    world.install("builtin:dotnetapp", config, &["--wait"]).await.ok();

    let deployment =
        world.until(&DEPLOYMENT, "greeter", |deployment| deployment["metadata"]["labels"]["team"] == "web").await;
    assert_eq!(container(&deployment)["resources"]["limits"]["memory"], "192Mi");
    assert_eq!(container(&deployment)["env"][1], json!({ "name": "Region", "value": "north" }));
    world.until(&APP, "greeter", |app| app["metadata"]["finalizers"].is_null()).await;
    assert!(world.catalog().await.is_empty());
    assert!(world.app("later", json!({})).await["metadata"]["finalizers"].is_null());
}

#[tokio::test]
async fn pods_that_never_start_or_cannot_be_made_give_a_failure_reason() {
    let (mut world, _host) = World::serving(&[]).await;
    world.run_pods().await;
    world.app("late", json!({ "image": "broken:1" })).await;
    world.becomes(&APP, "late", "WaitingForReplicas").await;
    world.patch(&DEPLOYMENT, "late", json!({ "spec": { "progressDeadlineSeconds": 1 } })).await;
    world.becomes(&APP, "late", "ProgressDeadlineExceeded").await;
    assert_eq!(condition(&world.get(&APP, "late").await, "Stalled")["status"], "True");
    world.event("late", "ProgressDeadlineExceeded").await;
    world.patch(&DEPLOYMENT, "late", json!({ "spec": { "progressDeadlineSeconds": 600 } })).await;
    world.app("late", json!({ "image": "mended:1" })).await;
    world.becomes(&APP, "late", "AllReplicasReady").await;

    world.k("create namespace strict").await;
    world.k("label namespace strict pod-security.kubernetes.io/enforce=restricted").await;
    world.exists(&Kind::SERVICE_ACCOUNT, "strict/default").await;
    world.app("strict/refused", json!({})).await;
    assert_has(&world.becomes(&APP, "strict/refused", "ReplicaFailure").await, &["violates PodSecurity"]);
}

#[tokio::test]
async fn a_real_service_passes_the_restricted_level_and_gains_a_sidecar_through_config() {
    let (mut world, _host) = World::serving(&["--all-at-once"]).await;
    world.run_pods().await;
    world.k("label namespace default pod-security.kubernetes.io/enforce=restricted").await;
    world.k("create serviceaccount orders").await;
    world.k(&format!("apply -f {} -f {}", sample("orders"), sample("greeter"))).await;
    assert_has(&world.becomes(&APP, "greeter", "ReplicaFailure").await, &["restricted"]);
    world.becomes(&APP, "orders", "AllReplicasReady").await;
    world.operon(&["install", "builtin:dotnetapp", "--config", &sample("sidecar"), "--wait"]).await.ok();
    let has_sidecar = |pods: &Vec<Value>| pods.len() == 1 && pods[0]["spec"]["containers"][1]["name"] == "telemetry";
    eventually("the sidecar", async || when(world.list(&POD, "tier=backend").await, has_sidecar)).await;
}
