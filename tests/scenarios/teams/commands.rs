//! `status`, `diff -f` and `capture`, for someone who can't read a Plugin.

use super::*;

const PRIVATE: &str = "only-for-admins";

#[tokio::test]
async fn status_shows_the_tree_the_revision_and_the_next_step_to_a_viewer() {
    let (mut world, mut host) = World::serving(&[]).await;
    world.operon(&["install", "builtin:database", "--wait"]).await.ok();
    world.run_pods().await;
    world.k("create namespace shop").await;
    let viewer = world.member("view", "shop").await;
    world.apply(&app("shop/web", json!({ "image": "broken:1" }))).await;
    let web = world.says(&APP, "shop/web", "CrashLoopBackOff").await;
    let revision = text(&web["status"]["operon"]["revision"]);
    let shown = viewer.operon("status dotnetapp/web -n shop").await.ok();
    let tree = ["├─ Deployment web  0 of 1 ready", "│  └─ ReplicaSet web-", "│     └─ Pod web-", "└─ Service web"];
    assert_has(&shown, &tree);
    assert_has(&shown, &["DotnetApp shop/web: failed (CrashLoopBackOff)", revision, "Next: ", "kubectl logs web-"]);
    assert_eq!(viewer.operon("status dotnetapps.apps.operon.dev/web --namespace shop").await.ok(), shown);
    assert_eq!(world.operon(&["status", "dotnetapp/shop/web"]).await.ok(), shown);

    world.k(&format!("-n shop apply -f {}", sample("database"))).await;
    world.until(&DATABASE, "shop/orders", is_ready).await;
    let shown = viewer.operon("status database/orders -n shop").await.ok();
    assert_has(
        &shown,
        &["StatefulSet orders  2 of 2 ready", "Pod orders-0  Running", "you may not list its kind", "Nothing."],
    );
    assert!(!shown.contains("Secret orders"), "{shown}");

    let pins = json!([{ "namespaces": ["shop"], "revision": revision, "reason": PRIVATE }]);
    world.patch(&Kind::PLUGIN, "dotnetapp", json!({ "spec": { "rollout": { "pins": pins } } })).await;
    let pinned = world.until(&APP, "shop/web", |web| web["status"]["operon"]["exemption"] == "Pinned").await;
    assert!(!pinned.to_string().contains(PRIVATE));
    host.stop().await;
    world.patch(&APP, "shop/web", json!({ "spec": { "image": "greeter:1" } })).await;
    assert_has(&viewer.operon("status dotnetapp/web -n shop").await.ok(), &["(pinned)", "Operon is down"]);

    for (line, words) in [
        ("status dotnetap/web -n shop", "dotnetapp"),
        ("status deployment/web -n shop", "Operon doesn't serve deployments.apps"),
        ("status dotnetapp/other -n shop", "there is no DotnetApp shop/other"),
        ("status dotnetapp/web", r#"cannot get resource "dotnetapps""#),
        ("capture dotnetapp/web -n shop", "to get and list configmaps in operon-system"),
    ] {
        let said = viewer.operon(line).await.failed();
        assert!(said.contains(words) && said.lines().count() == 1, "{line}: {said}");
    }
}

#[tokio::test]
async fn diff_shows_an_editor_what_an_edit_then_does_and_nothing_of_the_config() {
    let (mut world, mut host) = World::serving(&["--all-at-once"]).await;
    let golden = format!("chart:{}", repository("samples/charts/golden").display());
    world.operon(&["install", &golden, "--wait"]).await.ok();
    world.install("builtin:dotnetapp", json!({ "env": { "Region": "north" } }), &["--wait"]).await.ok();
    world.run_pods().await;
    world.k("create namespace shop").await;
    let (editor, viewer) = (world.member("edit", "shop").await, world.member("view", "shop").await);
    let file = world.path("app.yaml");
    let diff = async |spec: Value, code: i32| {
        // Without the anchor, an older kubectl takes the whole file for JSON.
        world.file("app.yaml", format!("&app {}\n---\n{}", app("shop/web", spec), config_map("shop/other", "v")));
        let (own, admins) =
            (editor.operon(&format!("diff -f {file}")).await, world.operon(&["diff", "-f", &file]).await);
        assert_eq!((own.code, &own.stdout), (Some(code), &admins.stdout), "{}", own.stderr);
        own.stdout + &own.stderr
    };
    let first = json!({ "env": { "A": "1", "B": "2" } });
    assert_has(
        &diff(first.clone(), 1).await,
        &["shop/web is new", "+ Deployment web is created", "ConfigMap other is skipped"],
    );
    assert!(world.get(&APP, "shop/web").await.is_null());
    world.k(&format!("{} apply -f {file}", editor.flag)).await;
    world.k(&format!("{} -n shop scale dotnetapp web --replicas=2", editor.flag)).await;
    let stored = world.until(&APP, "shop/web", is_ready).await;
    assert_has(&diff(first, 0).await, &["is unchanged: no child changes"]);
    let scaled = diff(json!({ "env": { "A": "1", "B": "2" }, "replicas": 3 }), 1).await;
    assert_has(&scaled, &["changes: no pod restarts", "~ Deployment web spec.replicas: 2 → 3"]);
    let port = json!({ "ports": [{ "name": "Metrics", "port": 9090 }] });
    assert_has(
        &diff(port, 1).await,
        &["it would fail", "spec.ports[0].name: the API server would refuse", "app.yaml:1"],
    );
    assert_has(&diff(json!({ "replicas": "two" }), 2).await, &["app.yaml:1: DotnetApp web: spec.replicas"]);
    assert_has(&diff(json!({ "replica": 2 }), 2).await, &["unknown field"]);
    let changed = diff(json!({ "image": "greeter:2", "env": { "A": "1" } }), 1).await;
    assert_has(&changed, &["changes: pods restart", "image: greeter:1 → greeter:2", "- Deployment web", "env[B]"]);
    assert!(!changed.contains("replicas") && !changed.contains("north"), "{changed}");
    assert_eq!(world.get(&APP, "shop/web").await["metadata"], stored["metadata"]);
    assert_has(
        &viewer.operon(&format!("diff -f {file}")).await.failed(),
        &["the right to get, create and update dotnetapps"],
    );

    world.apply(&app("shop/synced", json!({ "env": { "A": "1" } }))).await;
    world.until(&APP, "shop/synced", is_ready).await;
    world.file("app.yaml", app("shop/synced", json!({})).to_string());
    assert_has(&editor.operon(&format!("diff -f {file}")).await.stdout, &["pods restart", "env[A]"]);

    world.file("release.yaml", "apiVersion: charts.operon.dev/v1alpha1\nkind: Golden\nmetadata: { name: g }\nspec: {}");
    let release = editor.operon(&format!("diff -n shop -f {}", world.path("release.yaml"))).await;
    assert_has(&(release.stdout + &release.stderr), &["+ Secret g", "***"]);
    assert!(world.list(&Kind::PREVIEW, "").await.is_empty());

    // One that is written by hand is about its own namespace, and is held to the schema.
    world.app("theirs", json!({ "env": { "Token": PRIVATE } })).await;
    for (name, parent, words) in [
        ("far", app("theirs", json!({})), r#""verb":"Create""#),
        ("wrong", app("shop/web", json!({ "port": 0 })), "must be at least 1"),
        ("odd", json!({ "metadata": 7, "kind": [] }), "no Plugin serves it"),
    ] {
        world.apply(&object(&Kind::PREVIEW, &format!("shop/{name}"), json!({ "spec": { "parent": parent } }))).await;
        let answer =
            world.until(&Kind::PREVIEW, &format!("shop/{name}"), |asked| asked["status"].is_object()).await["status"]
                .to_string();
        assert!(answer.contains(words) && !answer.contains(PRIVATE), "{answer}");
    }
    host.stop().await;
    assert_has(&editor.operon(&format!("diff -f {file}")).await.failed(), &["host hasn't answered"]);
}

#[tokio::test]
async fn diff_tells_of_hooks_quotas_clashes_and_pauses_and_of_no_restart_where_no_pod_runs() {
    let (mut world, _host) = World::serving(&[]).await;
    let (desk, pod) = (Desk::new(), "{ restartPolicy: Never, containers: [{ name: main, image: greeter }] }");
    let hook = "{ helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-succeeded }";
    desk.write("Chart.yaml", "{ apiVersion: v2, name: hooked, version: 1.0.0 }")
        .write("templates/job.yaml", format!("apiVersion: batch/v1\nkind: Job\nmetadata: {{ name: migrate, annotations: {hook} }}\nspec: {{ template: {{ spec: {pod} }} }}"))
        .write("templates/service.yaml", "apiVersion: v1\nkind: Service\nmetadata: { name: {{ .Release.Name }} }\nspec: { ports: [{ port: {{ .Values.port }} }] }");
    world.operon(&["install", &format!("chart:{}", desk.path("").display()), "--wait"]).await.ok();
    world.run_pods().await;
    world.k("create namespace shop").await;
    let editor = world.member("edit", "shop").await;
    let diff = async |objects: &[Value]| {
        let file = world.file("edit.json", json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string());
        let ran = editor.operon(&format!("diff -f {file}")).await;
        ran.stdout + &ran.stderr
    };
    let hooked = Kind::known("charts.operon.dev/v1alpha1", "Hooked", "hookeds", true);
    let release = |name: &str, port: u16| object(&hooked, name, json!({ "spec": { "port": port } }));
    world.apply(&release("shop/one", 80)).await;
    world.until(&hooked, "shop/one", is_ready).await;
    assert_has(&diff(&[release("shop/one", 81)]).await, &["+ Job migrate is created", "80 → 81"]);
    assert_has(
        &diff(&[release("shop/twin", 80), app("shop/twin", json!({}))]).await,
        &["would make Service shop/twin too"],
    );

    world.apply(&app("shop/idle", json!({ "replicas": 0 }))).await;
    let mut exported = world.until(&APP, "shop/idle", is_ready).await;
    (exported["spec"]["image"], exported["metadata"]["resourceVersion"]) = ("greeter:2".into(), "1".into());
    assert_has(&diff(&[exported]).await, &["changes: no pod restarts", "old metadata.resourceVersion"]);
    world.k("-n shop scale dotnetapp idle --replicas=1").await;
    assert_has(&diff(&[app("shop/idle", json!({ "replicas": 0 }))]).await, &["--force-conflicts"]);

    world.k("-n shop create quota none --hard=pods=0").await;
    let refused =
        async || when(diff(&[app("shop/new", json!({}))]).await, |said| said.contains("exceeded quota: none"));
    assert_has(&eventually("the quota", refused).await, &["it would fail", "a new pod of Deployment shop/new"]);
    world.patch(&Kind::PLUGIN, "hooked", annotation("operon.dev/paused", "true")).await;
    world.plugin_becomes("hooked", "Paused").await;
    assert_has(&diff(&[release("shop/one", 81)]).await, &["has paused Operon for this kind"]);
    world.patch(&APP, "shop/idle", json!({ "metadata": { "finalizers": ["example.com/slow"] } })).await;
    world.delete(&APP, "shop/idle").await;
    assert_has(&diff(&[app("shop/idle", json!({}))]).await, &["it is being deleted"]);
    assert_has(&editor.operon("status dotnetapp/idle -n shop").await.ok(), &["example.com/slow"]);
}

#[tokio::test]
async fn a_kind_is_known_as_served_as_soon_as_discovery_has_it() {
    let world = World::new().await;
    // The API server's schemas lag by anything up to a second, so one kind alone might come in time.
    for group in ["a.example.com", "b.example.com", "c.example.com", "d.example.com"] {
        let status = json!({ "type": "object", "properties": { "operon": { "type": "object" } } });
        let schema = json!({ "type": "object", "properties": { "status": status } });
        let spec = json!({
            "group": group, "scope": "Namespaced", "names": { "kind": "Thing", "plural": "things" },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } }],
        });
        let metadata = json!({ "name": format!("things.{group}") });
        let crd =
            json!({ "apiVersion": Kind::CRD.api_version, "kind": Kind::CRD.name, "metadata": metadata, "spec": spec });
        world.api.create(&Kind::CRD, &crd).await.unwrap();
        let status = async || world.operon(&["status", &format!("things.{group}/web")]).await.failed();
        let said = eventually("discovery", async || when(status().await, |said| !said.contains("has no kind"))).await;
        assert_has(&said, &["there is no Thing default/web"]);
    }
}
