use super::install;
use crate::harness::*;

#[tokio::test]
async fn deletion_waits_for_a_job_in_any_cascade_and_never_for_ever() {
    let (mut world, _host) = World::serving(&[]).await;
    install(&world).await;
    world.run_pods().await;
    world.k("create namespace doomed").await;
    for (name, image) in [("background", "slow"), ("foreground", "slow"), ("failing", "broken"), ("doomed/p", "slow")] {
        let needed = child(config_map(name, "1"), json!({ "keepUntilFinalized": true }));
        world
            .puppet(
                name,
                json!({ "children": [needed], "finalize": [child(job(&format!("{name}-job"), image), json!({}))] }),
                "ChildrenReady",
            )
            .await;
    }

    for mode in ["background", "foreground"] {
        world.k(&format!("delete puppet {mode} --cascade={mode} --wait=false")).await;
        world.becomes(&PUPPET, mode, "WaitingForJob").await;
        let is_running = |pods: &Vec<Value>| pods.iter().any(|pod| pod["status"]["phase"] == "Running");
        let pods =
            eventually("its pod", async || when(world.list(&POD, &format!("job-name={mode}-job")).await, is_running))
                .await;
        assert!(world.get(&CONFIG_MAP, mode).await.is_object());
        let succeed = [
            "patch",
            "pod",
            text(&pods[0]["metadata"]["name"]),
            "--subresource=status",
            "-p",
            r#"{"status":{"phase":"Succeeded"}}"#,
        ];
        world.kubectl(&succeed).await.ok();
        world.goes(&PUPPET, mode).await;
        assert!(
            world.get(&CONFIG_MAP, mode).await.is_null() && world.get(&JOB, &format!("{mode}-job")).await.is_null()
        );
    }

    world.delete(&PUPPET, "failing").await;
    assert_has(&world.becomes(&PUPPET, "failing", "JobFailed").await, &["operon.dev/skip-finalize=true"]);
    world.k("annotate puppet failing operon.dev/skip-finalize=true").await;
    world.goes(&PUPPET, "failing").await;
    world.event("failing", "FinalizeSkipped").await;

    world.delete(&Kind::NAMESPACE, "doomed").await;
    world.goes(&PUPPET, "doomed/p").await;
}
