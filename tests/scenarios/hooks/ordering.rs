use super::install;
use crate::harness::*;

#[tokio::test]
async fn a_child_waits_with_no_worker_blocked_and_nothing_pruned_and_kept_ones_stay() {
    let (mut world, _host) = World::serving(&["--workers", "1"]).await;
    install(&world).await;
    world.run_pods().await;
    let kept = [
        child(config_map("omitted", "1"), json!({ "keepWhenOmitted": true })),
        child(config_map("old", "1"), json!({})),
    ];
    world.puppet("p", json!({ "children": kept }), "ChildrenReady").await;

    let spec = |image: &str, value: &str| {
        let second = child(config_map("second", value), json!({ "after": ["first"], "keepAfterParent": true }));
        json!({ "children": [second, child(deployment("first", "a", json!({ "image": image })), json!({}))] })
    };
    world.puppet("p", spec("broken", "1"), "WaitingForReplicas").await;
    world.puppet("other", with_children(&[config_map("other", "1")]), "ChildrenReady").await;
    assert!(world.get(&CONFIG_MAP, "second").await.is_null() && world.get(&CONFIG_MAP, "old").await.is_object());
    world.puppet("p", spec("good", "1"), "ChildrenReady").await;
    world.goes(&CONFIG_MAP, "old").await;
    assert!(world.get(&CONFIG_MAP, "omitted").await.is_object());

    // A change waits too, but a repair doesn't.
    world.puppet("p", spec("broken", "1"), "WaitingForReplicas").await;
    let second = world.get(&CONFIG_MAP, "second").await;
    world.delete(&CONFIG_MAP, "second").await;
    let second = world.returns(&CONFIG_MAP, &second).await;
    world.puppet("p", spec("broken", "2"), "WaitingForReplicas").await;
    assert_eq!(world.get(&CONFIG_MAP, "second").await, second);

    let cycle = [("a", "b"), ("b", "a")].map(|(name, other)| child(config_map(name, "1"), json!({ "after": [other] })));
    assert_has(&world.puppet("p", json!({ "children": cycle }), "InvalidOutput").await, &["cycle", "a, b"]);

    world.k("delete puppet p --cascade=foreground").await;
    world.puppet("p", spec("good", "3"), "ChildrenReady").await;
    let taken_on = world.get(&CONFIG_MAP, "second").await;
    assert_eq!((uid(&taken_on), &taken_on["data"]["key"]), (uid(&second), &json!("3")));
}
