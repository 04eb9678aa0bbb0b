use crate::harness::*;

#[tokio::test]
async fn ejected_workloads_outlive_their_parents_and_a_crd_that_is_guarded_until_then() {
    let (mut world, mut host) = World::serving(&[]).await;
    world.run_pods().await;
    for name in ["one", "two", "three"] {
        world.apply(&app(name, json!({ "env": { "B": "1", "Z": "2" } }))).await;
    }
    world.exists(&DEPLOYMENT, "three").await;
    world.exists(&DEPLOYMENT, "two").await;
    world.exists(&DEPLOYMENT, "one").await;
    world.k("set env deployment/one A=hot").await;
    world.k("scale deployment/one --replicas=2").await;
    for name in ["one", "two", "three"] {
        world.k(&format!("rollout status deployment/{name}")).await;
    }
    let delete_crd = ["delete", "crd", "dotnetapps.apps.operon.dev"];
    let attempt = async || world.kubectl(&[&delete_crd[..], &["--dry-run=server"]].concat()).await.stderr;
    eventually("the guard", async || when(attempt().await, |said| said.contains("Delete them first"))).await;
    let pods = async || world.k("get pods -o name").await;
    let before = eventually("old pods to go", async || when(pods().await, |pods| pods.lines().count() == 4)).await;

    let mut manifests = world.operon(&["eject", "dotnetapp/one"]).await.ok();
    let quiet = world.settled().await;
    world.k("delete dotnetapp one --cascade=foreground").await;
    world.assert_no_child_writes_since(quiet);
    host.stop().await;
    manifests += &format!("---\n{}", world.operon(&["eject", "--plugin", "dotnetapp"]).await.ok());
    assert_eq!(manifests.matches("\nkind: ").count(), 6, "{manifests}");
    for noise in ["operon.dev", "uid", "status", "clusterIP", "terminationMessagePath", "replicas"] {
        assert!(!manifests.contains(noise), "{noise} is in {manifests}");
    }
    let live = world.k("get deployments,services -o yaml --show-managed-fields").await;
    assert!(
        !live.contains("ownerReferences")
            && !live.contains("manager: dotnetapp-operator")
            && !live.contains("operon.dev"),
        "{live}"
    );

    world.k("annotate crd dotnetapps.apps.operon.dev operon.dev/allow-delete=true").await;
    world.kubectl(&delete_crd).await.ok();
    world.k(&format!("apply --server-side -f {}", world.file("ejected.yaml", manifests))).await;
    let_pass(2.0).await;
    assert_eq!(pods().await, before);
}
