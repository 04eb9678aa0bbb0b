use operon_sdk::{
    json,
    testing::{Case, State},
};
use rust_app_plugin::RustAppPlugin;

fn case() -> Case<RustAppPlugin> {
    Case::new(json!({ "image": "nginx:1.27", "replicas": 2 }))
}

#[test]
fn the_spec_reaches_the_deployment() {
    let pod = json!({ "containers": [{ "name": "app", "image": "nginx:1.27" }] });
    case().render().child("deployment").assert_has(json!({ "spec": { "replicas": 2, "template": { "spec": pod } } }));
}

#[test]
fn it_is_as_ready_as_its_deployment() {
    case().observe("deployment", State::mid_rollout()).assess().assert_progressing("WaitingForReplicas");
    case().observe("deployment", State::failed()).assess().assert_failed("ProgressDeadlineExceeded");
    case().observe("deployment", State::ready()).assess().assert_ready();
}
