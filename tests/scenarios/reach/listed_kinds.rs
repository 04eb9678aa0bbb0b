//! Kinds that a spec chooses, and children that go in order.

use jiff::Timestamp;

use super::{THING, install, thing, things, things_with_objects};
use crate::harness::*;

#[tokio::test]
async fn a_spec_chooses_among_the_listed_kinds_and_no_others() {
    let (world, _host) = World::serving(&[]).await;
    let printed = install(&world, things_with_objects(&[CONFIG_MAP, SERVICE]), json!({})).await;
    assert_has(&printed, &["+ plugin  configmaps: get", "+ plugin  services: get"]);
    thing(&world, "a", &[config_map("same", "1"), service("same")], "ChildrenReady").await;
    let unlisted = object(&Kind::SECRET, "same", json!({}));
    assert_has(
        &thing(&world, "a", &[unlisted], "InvalidSpec").await,
        &["`v1 Secret` isn't one of: v1 ConfigMap, v1 Service"],
    );
    assert_has(&thing(&world, "a", &[json!("text")], "InvalidSpec").await, &["isn't one of"]);
    thing(&world, "a", &[service("same")], "ChildrenReady").await;
    world.goes(&CONFIG_MAP, "same").await;
}

#[tokio::test]
async fn finalize_removes_children_in_order_in_any_cascade_mode_but_orphan() {
    let (mut world, _host) = World::serving(&[]).await;
    let named = |mut object: Value, part: &str| {
        object["metadata"] = json!({ "name": format!("{{{{ metadata.name }}}}-{part}") });
        format!(
            "apiVersion: {}\nkind: {}\nmetadata: {}\nspec: {}",
            object["apiVersion"], object["kind"], object["metadata"], object["spec"]
        )
    };
    let template = things(json!({
        "children": {
            "app": { "template": named(deployment("d", "{{ metadata.name }}", json!({})), "app") },
            "data": { "template": named(object(&CONFIG_MAP, "c", json!({})), "data") },
        },
        "finalize": {
            "stop": { "remove": ["app"] },
            "backup": { "template": named(job("j", "backup"), "backup"), "after": ["stop"] },
            "wipe": { "remove": ["data"], "after": ["backup"] },
        },
    }));
    install(&world, template, json!({})).await;
    world.run_pods().await;
    for mode in ["background", "foreground", "orphan"] {
        thing(&world, mode, &[], "ChildrenReady").await;
        let pod = world.list(&POD, &format!("app={mode}")).await.remove(0);
        let pod = text(&pod["metadata"]["name"]);
        world.patch(&POD, pod, json!({ "metadata": { "finalizers": ["example.com/slow"] } })).await;
        world.k(&format!("delete thing {mode} --wait=false --cascade={mode}")).await;
        if mode != "orphan" {
            world.until(&POD, pod, |pod| pod["metadata"]["deletionTimestamp"].is_string()).await;
            world.settled().await;
            assert!(world.get(&JOB, &format!("{mode}-backup")).await.is_null(), "the pods are still there");
            world.patch(&POD, pod, json!({ "metadata": { "finalizers": null } })).await;
        }
        world.goes(&THING, mode).await;
        let done = world.writes_since(Timestamp::MIN).into_iter().filter(|write| write.succeeded());
        let steps = done.filter(|write| write.verb == "delete" || (write.resource == "jobs" && write.code == 201));
        let steps: Vec<_> = steps.filter_map(|write| Some(write.name.strip_prefix(mode)?.to_owned())).collect();
        assert_eq!(steps, if mode == "orphan" { &["-backup"][..] } else { &["-app", "-backup", "-data", "-backup"] });
    }
}
