use super::*;

fn app(spec: Value, config: Value) -> App {
    let parent = json!({ "metadata": { "name": "greeter", "namespace": "shop" }, "spec": spec });
    App::parse("dotnetapp", &parent.to_string(), &config.to_string()).unwrap()
}

fn child(app: &App, key: &str) -> Value {
    DotnetApp::render(app).unwrap().child(key).unwrap().object().unwrap().clone()
}

fn container(spec: Value, config: Value) -> Value {
    child(&app(spec, config), "deployment")["spec"]["template"]["spec"]["containers"][0].clone()
}

/// Assesses an app whose Deployment wants 3 replicas and is at generation 2 and revision 2.
fn assess(deployment_status: Value, parent_status: Value) -> Assessment<Status> {
    let mut app = app(json!({ "image": "greeter:2", "replicas": 3 }), json!({}));
    let mut deployment = child(&app, "deployment");
    deployment["metadata"]["generation"] = 2.into();
    deployment["metadata"]["annotations"] = json!({ "deployment.kubernetes.io/revision": "2" });
    deployment["status"] = deployment_status;
    app.children.insert("deployment".into(), deployment);
    app.status = parent_status;
    DotnetApp::assess(&app).unwrap()
}

fn counts(seen: i64, all: i64, updated: i64, available: i64) -> Value {
    json!({
        "observedGeneration": seen,
        "replicas": all,
        "updatedReplicas": updated,
        "availableReplicas": available,
        "readyReplicas": available,
    })
}

#[test]
fn an_image_alone_gets_the_defaults() {
    assert_eq!(
        container(json!({ "image": "greeter:1" }), json!({})),
        json!({
            "name": "app",
            "image": "greeter:1",
            "ports": [{ "name": "http", "containerPort": 8080, "protocol": "TCP" }],
            "env": [{ "name": "ASPNETCORE_URLS", "value": "http://+:8080" }],
            "envFrom": null,
            "readinessProbe": { "httpGet": { "path": "/healthz", "port": "http" } },
            "resources": { "requests": { "cpu": "50m", "memory": "64Mi" }, "limits": { "memory": "128Mi" } },
        })
    );
}

#[test]
fn the_port_reaches_the_container_and_aspnet() {
    let container = container(json!({ "image": "i", "port": 5000 }), json!({ "env": { "ASPNETCORE_URLS": "x" } }));
    assert_eq!(container["ports"][0]["containerPort"], 5000);
    assert_eq!(container["env"], json!([{ "name": "ASPNETCORE_URLS", "value": "http://+:5000" }]));
}

#[test]
fn replicas_are_left_to_others_only_when_left_out() {
    let left =
        |spec| DotnetApp::render(&app(spec, json!({}))).unwrap().child("deployment").unwrap().left_to_others().to_vec();
    assert_eq!(left(json!({ "image": "i" })), ["/spec/replicas"]);
    assert!(left(json!({ "image": "i", "replicas": 0 })).is_empty());
}

#[test]
fn an_app_overrides_the_fleets_defaults() {
    let config = json!({ "env": { "A": "fleet", "B": "fleet" }, "resources": { "requests": { "cpu": "1" }, "limits": { "memory": "1Gi" } } });
    let container =
        container(json!({ "image": "i", "env": { "B": "app" }, "resources": { "requests": { "cpu": 2 } } }), config);
    assert_eq!(container["env"][0], json!({ "name": "A", "value": "fleet" }));
    assert_eq!(container["env"][2], json!({ "name": "B", "value": "app" }));
    assert_eq!(
        container["resources"],
        json!({ "requests": { "cpu": "2", "memory": "64Mi" }, "limits": { "memory": "1Gi" } })
    );
}

#[test]
fn an_inherited_amount_never_contradicts_the_apps_own() {
    let resources = |own| container(json!({ "image": "i", "resources": own }), json!({}))["resources"].clone();
    assert_eq!(resources(json!({ "requests": { "memory": "1Gi" } }))["limits"]["memory"], "1Gi");
    assert_eq!(resources(json!({ "limits": { "memory": "32Mi" } }))["requests"]["memory"], "32Mi");
}

#[test]
fn a_request_above_its_own_limit_is_invalid() {
    let spec = json!({ "image": "i", "resources": { "requests": { "cpu": "2" }, "limits": { "cpu": "500m" } } });
    let error = DotnetApp::render(&app(spec, json!({}))).unwrap_err();
    assert_eq!(error, Error::Invalid("spec.resources: the cpu request is above its limit".into()));
}

#[test]
fn env_values_survive_the_kubelets_expansion() {
    let container = container(json!({ "image": "i", "env": { "A": "pa$$word $(HOME) 5$" } }), json!({}));
    assert_eq!(container["env"][0]["value"], "pa$$$word $$(HOME) 5$");
}

#[test]
fn fleet_labels_reach_pods_but_not_the_selector() {
    let deployment = child(&app(json!({ "image": "i" }), json!({ "labels": { "team": "web" } })), "deployment");
    assert_eq!(deployment["spec"]["template"]["metadata"]["labels"]["team"], "web");
    assert_eq!(
        deployment["spec"]["selector"]["matchLabels"],
        json!({ NAME: "greeter", MANAGED_BY: "dotnetapp-operator" })
    );
    assert!(DotnetApp::describe(&app(json!({ "image": "i" }), json!({ "labels": { NAME: "x" } })).config).is_err());
}

#[test]
fn a_pull_secret_named_twice_is_listed_once() {
    let spec = json!({ "image": "i", "imagePullSecrets": [{ "name": "b" }, { "name": "a" }, { "name": "b" }] });
    let pod = &child(&app(spec, json!({})), "deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["imagePullSecrets"], json!([{ "name": "b" }, { "name": "a" }]));
}

#[test]
fn the_catalog_entry_gives_image_and_url_unless_turned_off() {
    let entry = |config| DotnetApp::render(&app(json!({ "image": "i" }), config)).unwrap().entry().map(String::from);
    assert_eq!(entry(json!({})).unwrap(), r#"{"image":"i","url":"http://greeter.shop.svc.cluster.local"}"#);
    assert_eq!(entry(json!({ "catalog": false })), None);
}

#[test]
fn an_unreadable_spec_names_its_field() {
    let parent = json!({ "metadata": { "name": "a" }, "spec": { "image": "i", "port": "http" } });
    let error = App::parse("dotnetapp", &parent.to_string(), "{}").err().unwrap();
    assert_eq!(error, Error::Invalid(r#"spec.port: invalid type: string "http", expected u16"#.into()));
}

#[test]
fn ready_needs_the_latest_template_on_every_replica_and_no_other() {
    for (status, reason) in [
        (counts(2, 3, 3, 3), "AllReplicasReady"),
        (counts(1, 3, 3, 3), "WaitingForReplicas"),
        (counts(2, 3, 2, 3), "WaitingForReplicas"),
        (counts(2, 4, 3, 3), "WaitingForReplicas"),
        (counts(2, 3, 3, 2), "WaitingForReplicas"),
        (json!({}), "WaitingForReplicas"),
    ] {
        assert_eq!(assess(status.clone(), Value::Null).verdict.reason, reason, "{status}");
    }
}

#[test]
fn terminating_pods_hold_up_a_rollout_but_not_a_settled_app() {
    let mut status = counts(2, 3, 3, 3);
    status["terminatingReplicas"] = 1.into();
    assert_eq!(assess(status.clone(), json!({ "rolledOut": "1" })).verdict.health, Health::Progressing);
    assert_eq!(assess(status, json!({ "rolledOut": "2" })).verdict.health, Health::Ready);
    assert_eq!(assess(counts(2, 3, 3, 3), json!({ "rolledOut": "1" })).status.rolled_out.unwrap(), "2");
}

#[test]
fn a_failure_counts_only_when_it_is_about_the_latest_template() {
    for (condition, reason) in [
        (
            json!({ "type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded" }),
            "ProgressDeadlineExceeded",
        ),
        (json!({ "type": "ReplicaFailure", "status": "True", "reason": "FailedCreate" }), "ReplicaFailure"),
    ] {
        let verdict = |seen| {
            let mut status = counts(seen, 1, 1, 0);
            status["conditions"] = json!([condition]);
            assess(status, Value::Null).verdict
        };
        assert_eq!((verdict(2).health, verdict(2).reason.as_str()), (Health::Failed, reason));
        assert_eq!(verdict(1).health, Health::Progressing);
    }
}
