//! From Helm, and back to it.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    GOLDEN,
    hooks::{HOOKED, steps},
    serving::SECRETIVE,
};
use crate::harness::*;

#[tokio::test]
async fn releases_are_adopted_with_no_restart_and_go_back_to_helm() {
    let (mut world, _host) = World::serving(&[]).await;
    world.run_pods().await;
    let extra = "{{- if .Values.extra }}\napiVersion: v1\nkind: ConfigMap\nmetadata: { name: extra }\n---\n{{- end }}\napiVersion: v1\nkind: Service";
    world.chart("samples/charts/golden", &[("apiVersion: v1\nkind: Service", extra), ("port: 8080", "port: 9090")]);
    world.helm("install old ./chart --set extra=true,port=9090 --wait").await.ok();
    world.helm("install moved ./chart --set env.A=1 --wait").await.ok();
    let chart = world.chart("samples/charts/golden", &[]);
    world.helm("install applied ./chart --set replicas=2,env=null --wait -n team --create-namespace").await.ok();
    world.helm("install patched ./chart --server-side=false --wait").await.ok();
    world.helm("upgrade patched ./chart --set env.A=1 --wait").await.ok();
    world.k("rollout restart deployment/patched").await;
    world.k("rollout status deployment/patched").await;
    world.helm("create unserved").await.ok();
    world.helm("install unserved ./unserved --wait").await.ok();
    world.install_chart(&chart, json!({})).await.ok();
    eventually("the old pods to go", async || when(world.pod_uids().await, |pods| pods.split(' ').count() == 6)).await;
    let (pods, password) = (world.pod_uids().await, world.secret("patched").await);

    let preview = world.operon(&["adopt", "--helm", "-A", "--dry-run"]).await;
    assert_has(&preview.stderr, &["default/unserved is skipped: no Plugin serves its chart"]);
    let first = "These would restart their pods:\n  Golden default/moved: Deployment moved\n";
    assert_has(&preview.stdout, &["with nothing to manage them:\n  Golden default/old: ConfigMap extra\n"]);
    assert!(preview.stdout.starts_with(first), "{preview:?}");
    assert!(!preview.stdout.contains(text(&password["PASSWORD"])));
    assert_has(&preview.stdout, &["3 of 4 releases", "refused: Deployment moved would restart its pods"]);

    // One of them comes through Git first.
    let printed = world.file("patched.yaml", world.operon(&["adopt", "--helm", "patched", "--print"]).await.ok());
    world.k(&format!("apply -f {printed}")).await;
    world.becomes(&GOLDEN, "patched", "ChildConflict").await;
    assert_has(&world.operon(&["adopt", "--helm", "-A", "--yes"]).await.failed(), &["1 of the parents"]);
    for name in ["old", "team/applied", "patched"] {
        world.becomes(&GOLDEN, name, "ChildrenReady").await;
    }
    world.settled().await;
    assert_eq!((&world.pod_uids().await, &world.secret("patched").await), (&pods, &password));
    assert_eq!(world.get(&GOLDEN, "team/applied").await["spec"], json!({ "replicas": 2, "env": null }));
    assert_eq!(world.helm("list -A -q").await.ok(), "moved\nunserved\n");
    assert_has(&world.helm("uninstall patched").await.failed(), &["not found"]);
    assert!(world.get(&GOLDEN, "moved").await.is_null());

    world.apply(&object(&GOLDEN, "born", json!({}))).await;
    for (name, namespace) in [("applied", "team"), ("patched", "default"), ("born", "default")] {
        let (parent, path) = (format!("golden/{namespace}/{name}"), format!("{namespace}/{name}"));
        world.patch(&GOLDEN, &path, json!({ "spec": { "image": "greeter-api:1.1" } })).await;
        world.becomes(&GOLDEN, &path, "ChildrenReady").await;
        world.file("values.yaml", world.operon(&["eject", &parent, "--values"]).await.ok());
        world.operon(&["eject", &parent]).await.ok();
        world.delete(&GOLDEN, &path).await;
        let before = world.get(&DEPLOYMENT, &path).await;
        let upgrade = format!("upgrade --install {name} ./chart -n {namespace} -f values.yaml --wait");
        world.helm(&upgrade).await.ok();
        let after = world.get(&DEPLOYMENT, &path).await;
        assert_eq!((uid(&after), &after["spec"]), (uid(&before), &before["spec"]));
        world.helm(&format!("{upgrade} --set image=greeter-api:1.2,replicas=3")).await.ok();
        assert_eq!(container(&world.get(&DEPLOYMENT, &path).await)["image"], "greeter-api:1.2");
        world.helm(&format!("uninstall {name} -n {namespace}")).await.ok();
        world.goes(&DEPLOYMENT, &path).await;
    }
}

#[tokio::test]
async fn what_helm_drew_at_random_stays_and_its_hooks_do_not_run_again() {
    let (mut world, _host) = World::serving(&[]).await;
    world.run_pods().await;
    for (name, chart) in [("vault", "secretive"), ("shop", "hooked")] {
        let plugin = world.chart(&format!("tests/charts/{chart}"), &[]);
        world.helm(&format!("install {name} ./chart --wait --wait-for-jobs --set checksOwnSecret=true")).await.ok();
        world.install_chart(&plugin, json!({})).await.ok();
        std::fs::remove_dir_all(world.path("chart")).unwrap();
    }
    world.k("scale deployment vault --replicas=2").await;
    world.k("rollout status deployment vault").await;
    let (pods, drawn, moment) = (world.pod_uids().await, world.secret("vault").await, world.settled().await);
    let printed = world.file("shop.yaml", world.operon(&["adopt", "--helm", "shop", "--print"]).await.ok());
    world.k(&format!("apply -f {printed}")).await;
    world.becomes(&HOOKED, "shop", "ChildConflict").await;

    let said = world.operon(&["adopt", "--helm", "--yes"]).await.ok();
    assert!(said.starts_with("No pod would restart.\nNothing would be left over.\n2 of 2"), "{said}");
    world.becomes(&SECRETIVE, "vault", "ChildrenReady").await;
    world.becomes(&HOOKED, "shop", "ChildrenReady").await;
    world.settled_with(&[DEPLOYMENT]).await;
    assert_eq!((&world.pod_uids().await, &world.secret("vault").await), (&pods, &drawn));
    assert_eq!(steps(&world, "shop", moment), ["app"]);
    world.delete(&Kind::SECRET, "vault").await;
    assert_eq!((&world.secret("vault").await, &world.pod_uids().await), (&drawn, &pods));

    let moment = world.settled().await;
    world.patch(&HOOKED, "shop", json!({ "spec": { "image": "app:2" } })).await;
    world.patch(&SECRETIVE, "vault", json!({ "spec": { "host": "other" } })).await;
    world.becomes(&HOOKED, "shop", "ChildrenReady").await;
    world.becomes(&SECRETIVE, "vault", "ChildrenReady").await;
    world.settled().await;
    assert_eq!(steps(&world, "shop", moment), ["migrate", "app", "announce"]);
    let edited = world.secret("vault").await;
    assert!(["password", "hashed", "looked-up", "auth"].iter().all(|key| edited[key] == drawn[key]));
    assert_eq!(edited["url"], format!("postgres://app:{}@other/app", text(&drawn["password"])));
    assert_eq!(edited["config"], format!("key={} host=other", text(&drawn["hashed"])));
    assert_ne!(edited["tls.crt"], drawn["tls.crt"]);
    let wrapped = |secret: &Value| BASE64_STANDARD.decode(text(&secret["wrapped"])).unwrap();
    assert_eq!(wrapped(&edited), [b"other", &wrapped(&drawn)[2..]].concat());

    // Helm takes a parent that it never had for a release that runs, and not for one to install.
    world.apply(&object(&HOOKED, "born", json!({}))).await;
    world.becomes(&HOOKED, "born", "ChildrenReady").await;
    let token = world.secret("born-once").await;
    world.operon(&["eject", "hooked/born"]).await.ok();
    world.chart("tests/charts/hooked", &[]);
    assert_has(&world.helm("upgrade --install born ./chart").await.ok(), &["REVISION: 2"]);
    assert_eq!(world.secret("born-once").await, token);
}
