//! builtin:database on the real control plane.

mod servers;

use crate::harness::*;

#[tokio::test]
async fn it_runs_refuses_what_is_unsafe_and_goes_after_a_final_backup() {
    let (mut world, _host) = World::serving(&[]).await;
    world.operon(&["install", "builtin:database", "--wait"]).await.ok();
    world.run_pods().await;
    world.k("label namespace default pod-security.kubernetes.io/enforce=restricted").await;
    world.k(&format!("apply -f {}", sample("database"))).await;
    let running = world.until(&DATABASE, "orders", |db| is_ready(db) && db["status"]["phase"] == "Running").await;
    assert_eq!(
        [&running["status"]["currentVersion"], &condition(&running, "ReplicationHealthy")["status"]],
        ["16.4", "True"]
    );
    assert_eq!(running["spec"]["backup"], json!({ "enabled": true, "schedule": "0 2 * * *", "retention": "7d" }));
    let selector = world.get(&SERVICE, "orders").await["spec"]["selector"]
        .to_string()
        .replace(':', "=")
        .replace(['{', '}', '"'], "");
    assert_eq!(world.k(&format!("get pods -o name -l {selector}")).await, "pod/orders-0\n");

    let other = |engine: &str, version: &str| {
        object(&DATABASE, engine, json!({ "spec": { "engine": engine, "version": version, "storage": "1Gi" } }))
    };
    world.apply(&other("mysql", "8.0.40")).await;
    world.apply(&other("redis", "7.4")).await;
    for (name, change, words) in [
        ("orders", json!({ "engine": "redis" }), "engine can't change"),
        ("orders", json!({ "version": "17.0" }), "major version"),
        ("orders", json!({ "storage": "99Gi" }), "can't shrink"),
        ("orders", json!({ "storage": "1Ti" }), "can't grow"),
        ("orders", json!({ "replicas": 8 }), "less than or equal to 7"),
        ("mysql", json!({ "replicas": 2 }), "one replica only"),
        ("mysql", json!({ "version": "8.4" }), "major version"),
        ("mysql", json!({ "version": "8.0.20" }), "earlier release"),
        ("redis", json!({ "backup": { "schedule": "0 24 * * *" } }), "hours from 0 to 23"),
        ("redis", json!({ "version": "7.2" }), "earlier minor"),
    ] {
        let refusal =
            world.api.merge(&DATABASE, &Name::new("default", name), &json!({ "spec": change })).await.unwrap_err();
        assert_has(&refusal.to_string(), &[words]);
    }
    world.patch(&DATABASE, "orders", json!({ "spec": { "version": "16.6" } })).await;
    world.until(&DATABASE, "orders", |db| db["status"]["currentVersion"] == "16.6").await;
    assert_has(&world.operon(&["capture", "db/orders"]).await.ok(), &["phase: Running", "password: redacted"]);

    // The way to restore that the manual gives.
    let job = world
        .file("job.yaml", world.k("create job restore --from=cronjob/orders-backup --dry-run=client -o yaml").await);
    let job = world.file("job.yaml", world.k(&format!("set env --local -f {job} RESTORE=latest -o yaml")).await);
    world.k(&format!("create -f {job}")).await;

    let password = async || world.get(&Kind::SECRET, "orders-credentials").await["data"].take();
    let (before, quiet) = (password().await, world.settled().await);
    world.k("delete database orders --cascade=foreground").await;
    let jobs: Vec<_> = world
        .writes_since(quiet)
        .into_iter()
        .filter(|write| ["jobs", "statefulsets"].contains(&&*write.resource))
        .collect();
    assert_eq!([&*jobs[0].verb, &jobs[0].name], ["patch", "orders-final-backup"]);
    assert_has(
        &world.k("get persistentvolumeclaims -o name").await,
        &["data-orders-0", "data-orders-1", "orders-backups"],
    );
    assert!(password().await.is_null());
    world.k(&format!("apply -f {}", sample("database"))).await;
    world.becomes(&DATABASE, "orders", "AllReplicasReady").await;
    assert_eq!(password().await, before);
}
