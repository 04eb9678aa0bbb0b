use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::BodyExt;
use jiff::Timestamp;

use crate::{
    harness::{proxy, *},
    spared::{THING, note, workload},
};

const OFTEN: &str = "--resync=200ms";

async fn assert_rests(world: &World, host: &Host) {
    let quiet = world.settled().await;
    let so_far = host.metric("operon_reconciles_total", &[]).await;
    host.metric_reaches("operon_reconciles_total", &[], so_far + 5.0).await;
    world.assert_no_writes_since(quiet);
}

#[tokio::test]
async fn what_the_server_normalises_is_not_written_again() {
    let (world, host) = World::serving(&[OFTEN]).await;
    world.install_puppet(json!({})).await;
    let container = json!({ "env": [], "command": "<null>", "ports": [{ "containerPort": 80 }], "resources": { "requests": { "cpu": "1000m" } } });
    let mut spec = with_children(&[deployment("d", "d", container), service("s")]);
    spec["status"] = json!({});
    world.puppet("p", spec, "WaitingForReplicas").await;
    assert_eq!(crate::harness::container(&world.get(&DEPLOYMENT, "d").await)["resources"]["requests"]["cpu"], "1");
    assert_rests(&world, &host).await;
}

#[tokio::test]
async fn a_field_that_a_webhook_rewrites_settles_and_becomes_ready() {
    let (mut world, host) = World::serving(&[OFTEN]).await;
    world.run_pods().await;
    let (url, _webhook) = proxy::serve_tls(&world, async |request| {
        let review: Value = serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes()).unwrap();
        let image = text(&container(&review["request"]["object"])["image"]).trim_start_matches("mirror/");
        let patch = json!([{ "op": "replace", "path": "/spec/template/spec/containers/0/image", "value": format!("mirror/{image}") }]);
        let response = json!({ "uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string()) });
        Ok(proxy::answer(200, json!({ "apiVersion": review["apiVersion"], "kind": review["kind"], "response": response }).to_string()))
    })
    .await;
    world
        .apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": { "name": "mirror" },
            "webhooks": [{
                "name": "mirror.test.operon.dev",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": { "url": url, "caBundle": BASE64_STANDARD.encode(&world.cluster.credentials().authority) },
                "rules": [{ "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"] }],
            }],
        }))
        .await;
    eventually("the webhook to be called", async || {
        let tried = world.api.try_apply(&DEPLOYMENT, &deployment("probe", "probe", json!({}))).await.unwrap().value();
        when(container(&tried)["image"].clone(), |image| image == "mirror/image:1")
    })
    .await;

    for image in ["greeter:1", "greeter:2"] {
        world.app("greeter", json!({ "image": image })).await;
        world.becomes(&APP, "greeter", "AllReplicasReady").await;
        assert_eq!(container(&world.get(&DEPLOYMENT, "greeter").await)["image"], format!("mirror/{image}"));
        assert_rests(&world, &host).await;
    }
}

#[tokio::test]
async fn an_error_whose_text_always_differs_keeps_its_backoff() {
    let (world, host) = World::serving(&[OFTEN, "--backoff=1h", "--max-backoff=1h"]).await;
    world.install_puppet(json!({})).await;
    world.settled().await;
    let started = Timestamp::now();
    world.puppet("p", json!({ "render": "retry" }), "PluginError").await;
    world.puppet("q", json!({ "render": "invalid" }), "InvalidSpec").await;
    let_pass(2.0).await;
    assert_eq!(host.metric("operon_plugin_call_duration_seconds_count", &["render"]).await, 2.0);
    assert_eq!(world.writes_since(started).iter().filter(|write| write.resource == "puppets/status").count(), 2);
    // A new spec doesn't wait for the old one's backoff.
    world.puppet("p", json!({ "childless": true }), "ChildrenReady").await;
}

#[tokio::test]
async fn repairs_slow_down_in_a_fight_and_name_the_other_manager() {
    let (world, _host) = World::serving(&["--backoff=1h", "--max-backoff=1h"]).await;
    world.app("greeter", json!({ "replicas": 2 })).await;
    let (autoscaler, started) = (world.api.clone().with_manager("horizontal-pod-autoscaler"), Timestamp::now());
    let drifted = eventually("the repairs to slow down", async || {
        autoscaler
            .merge(&DEPLOYMENT, &Name::new("default", "greeter"), &json!({ "spec": { "replicas": 9 } }))
            .await
            .unwrap();
        when(condition(&world.get(&APP, "greeter").await, "Drifted").clone(), Value::is_object)
    })
    .await;
    assert_has(text(&drifted["message"]), &["horizontal-pod-autoscaler changed spec.replicas"]);
    assert_has(&world.event("greeter", "FieldContested").await, &["horizontal-pod-autoscaler"]);
    world.settled().await;
    assert!(world.writes_since(started).iter().filter(|write| write.is_to_child() && write.succeeded()).count() <= 5);

    // Its owner's own change isn't held back, and ends the fight.
    let app = world.app("greeter", json!({})).await;
    assert_eq!(
        (condition(&app, "Drifted"), &world.get(&DEPLOYMENT, "greeter").await["spec"]["replicas"]),
        (&Value::Null, &json!(9))
    );
}

#[tokio::test]
async fn an_autoscaler_aimed_at_the_parent_is_obeyed_every_time() {
    let (world, _host) = World::serving(&["--backoff=1h", "--max-backoff=1h"]).await;
    world.app("greeter", json!({ "replicas": 1 })).await;
    let path = "/apis/apps.operon.dev/v1alpha1/namespaces/default/dotnetapps/greeter/scale";
    for replicas in 2..12 {
        // As an autoscaler does: read the scale, with its selector, and put it back.
        let mut scale = world.api.get_path(path).await.unwrap();
        assert_has(text(&scale["status"]["selector"]), &["app.kubernetes.io/name=greeter"]);
        (scale["spec"]["replicas"], scale["metadata"]["resourceVersion"]) = (replicas.into(), Value::Null);
        world.k(&format!("replace --raw {path} -f {}", world.file("scale.json", scale.to_string()))).await;
        world.until(&DEPLOYMENT, "greeter", |deployment| deployment["spec"]["replicas"] == replicas).await;
    }
}

#[tokio::test]
async fn a_plugin_that_renders_from_its_own_last_write_is_slowed_down() {
    let (world, _host) = World::serving(&["--backoff=1h", "--max-backoff=1h"]).await;
    world.install_puppet(json!({})).await;
    // Neither of two such children is news for the other.
    for (name, children) in [("one", &["c"][..]), ("two", &["d", "e"])] {
        let mut spec = with_children(&Vec::from_iter(children.iter().map(|name| config_map(name, "1"))));
        spec["render"] = "restless".into();
        world.apply(&puppet(name, spec)).await;
        world.until(&PUPPET, name, |puppet| condition(puppet, "Drifted").is_object()).await;
    }
    world.settled().await;
}

#[tokio::test]
async fn what_others_add_stays_and_what_they_remove_returns() {
    let (world, host) = World::serving(&[OFTEN]).await;
    world.app("greeter", json!({})).await;
    let before = world.settled().await;
    world.k("set env deployment greeter Hotfix=1").await;
    world.event("greeter", "FieldsAdded").await;
    let quiet = world.settled().await;
    world.assert_no_child_writes_since(before);
    world.k("rollout restart deployment greeter").await;
    world.k("annotate dotnetapp greeter argocd.argoproj.io/tracking-id=x").await;
    let scanned = r#"[{"op":"add","path":"/status/conditions/0","value":{"type":"Scanned","status":"True"}}]"#;
    world.k(&format!("patch dotnetapp greeter --subresource=status --type=json -p {scanned}")).await;
    let_pass(1.0).await;
    world.assert_no_writes_since(quiet);

    let first = world.get(&SERVICE, "greeter").await;
    world.k("label service greeter app.kubernetes.io/managed-by-").await;
    let relabelled =
        world.until(&SERVICE, "greeter", |service| service["metadata"]["labels"] == first["metadata"]["labels"]).await;
    assert_eq!(uid(&relabelled), uid(&first));
    world.patch(&SERVICE, "greeter", json!({ "metadata": { "managedFields": [{}] }, "spec": { "selector": { "app.kubernetes.io/name": "other" } } })).await;
    world.until(&SERVICE, "greeter", |service| service["spec"]["selector"] == first["spec"]["selector"]).await;
    world.k(r#"patch dotnetapp greeter --subresource=status --type=merge -p {"status":null}"#).await;
    world.until(&APP, "greeter", |app| app["status"]["url"].is_string()).await;
    assert_eq!(container(&world.get(&DEPLOYMENT, "greeter").await)["env"][1]["name"], "Hotfix");
    assert_rests(&world, &host).await;
}

#[tokio::test]
async fn an_owners_many_edits_of_labels_are_no_fight() {
    let (world, _host) = World::serving(&["--backoff=1h", "--max-backoff=1h"]).await;
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: c }\ndata: {{ metadata.labels }}";
    let api = json!({ "apiVersion": PUPPET.api_version, "kind": "Puppet", "spec": {} });
    world
        .install(
            "builtin:template",
            json!({ "name": "labels", "api": api, "children": { "c": { "template": template } } }),
            &["--wait"],
        )
        .await
        .ok();
    world.api.create(&PUPPET, &puppet("p", json!({}))).await.unwrap();
    for number in 0..10 {
        world.patch(&PUPPET, "p", json!({ "metadata": { "labels": { "edit": number.to_string() } } })).await;
        world.until(&CONFIG_MAP, "c", |child| child["data"]["edit"] == *number.to_string()).await;
    }
}

/// The ConfigMap `note` must show each of twelve changes, where a backoff would let only five through.
async fn assert_follows(world: &World, change: impl AsyncFn(u32)) {
    for n in 1..=12 {
        change(n).await;
        world.until(&CONFIG_MAP, "note", |note| text(&note["data"]["ready"]).parse() == Ok(n)).await;
    }
}

#[tokio::test]
async fn a_child_that_follows_what_is_read_a_sibling_or_a_subject_isnt_taken_for_contested() {
    let (world, host) = World::serving(&["--backoff=1h", "--max-backoff=1h", "--all-at-once"]).await;
    let showing = |value: &str| json!({ "note": { "template": note("note", &format!("{{{{ {value} }}}}")) } });
    let things = json!({
        "name": "things",
        "api": { "apiVersion": THING.api_version, "kind": THING.name, "spec": {} },
        "reads": { "page": { "apiVersion": "v1", "kind": "ConfigMap", "name": "'page'" } },
        "children": merged(
            showing("(children | dig('workload.status.replicas', 0)) or (related.page | dig('data.key', 0))"),
            json!({ "workload": { "template": workload("shop") } }),
        ),
    });
    world.install("builtin:template", things, &["--wait"]).await.ok();
    world.apply(&object(&THING, "shop", json!({ "spec": {} }))).await;
    let shop = Name::of(&world.exists(&DEPLOYMENT, "shop").await);
    assert_follows(&world, async |n| drop(world.apply(&config_map("page", &n.to_string())).await)).await;
    let report = async |n| world.api.merge_status(&DEPLOYMENT, &shop, &json!({ "status": { "replicas": n } })).await;
    assert_follows(&world, async |n| drop(report(n).await.unwrap())).await;

    world.delete(&THING, "shop").await;
    world.goes(&THING, "shop").await;
    world.k("delete configmap note --ignore-not-found").await;
    let api = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "attach": "noted" });
    let notes = json!({ "name": "notes", "api": api, "children": showing("spec.replicas") });
    world.install("builtin:template", notes, &["--wait"]).await.ok();
    let noted = |n| json!({ "metadata": { "labels": { "noted": "" } }, "spec": { "replicas": n } });
    assert_follows(&world, async |n| drop(world.apply(&merged(deployment("web", "a", json!({})), noted(n))).await))
        .await;
    assert!(!host.log().contains("FieldContested"), "{}", host.log());
}

#[tokio::test]
async fn two_parents_that_follow_each_others_children_write_each_once_a_second_at_most() {
    let (world, _host) = World::serving(&["--backoff=1h", "--max-backoff=1h"]).await;
    let next = "{{ (related.other | dig('data.ready', 0) | int) + 1 }}";
    let things = json!({
        "name": "things",
        "api": { "apiVersion": THING.api_version, "kind": THING.name, "spec": {} },
        "reads": { "other": { "apiVersion": "v1", "kind": "ConfigMap", "name": "'a' if metadata.name == 'b' else 'b'" } },
        "children": { "note": { "template": note("{{ metadata.name }}", next) } },
    });
    world.install("builtin:template", things, &["--wait"]).await.ok();
    for name in ["a", "b"] {
        world.apply(&object(&THING, name, json!({ "spec": {} }))).await;
    }
    world.until(&CONFIG_MAP, "a", |a| text(&a["data"]["ready"]).parse().is_ok_and(|n: u32| n > 14)).await;
    // Someone else's change to a child starts a parent's own pace afresh, as a Deployment's status would.
    let (started, since) = (Timestamp::now(), std::time::Instant::now());
    for n in 0..30 {
        for name in ["a", "b"] {
            world.patch(&CONFIG_MAP, name, annotation("example.com/touched", n.to_string())).await;
        }
        let_pass(0.1).await;
    }
    let writes = world.writes_since(started).iter().filter(|write| write.is_to_child() && write.succeeded()).count();
    assert!(writes as u64 <= 2 * (since.elapsed().as_secs() + 2), "{writes} writes in {:?}", since.elapsed());
}
