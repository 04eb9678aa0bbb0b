use operon_sdk::testing::{Case, State};

use super::*;

fn app(spec: Value, config: Value) -> Case<DotnetApp> {
    Case::new(spec).named("shop", "greeter").cluster_version("v1.34.0").config(config)
}

fn child(app: &Case<DotnetApp>, key: &str) -> Value {
    app.render().child(key).object().clone()
}

fn container(spec: Value, config: Value) -> Value {
    child(&app(spec, config), "deployment")["spec"]["template"]["spec"]["containers"][0].clone()
}

fn three_replicas() -> Case<DotnetApp> {
    app(json!({ "image": "greeter:2", "replicas": 3 }), json!({}))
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
            "readinessProbe": { "httpGet": { "path": "/healthz", "port": "http" } },
            "lifecycle": { "preStop": { "sleep": { "seconds": 5 } } },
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
    let left = |spec| app(spec, json!({})).render().child("deployment").raw.leave.clone();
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
    app(spec, json!({})).assert_invalid("spec.resources: the cpu request is above its limit");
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
    app(json!({ "image": "i" }), json!({ "labels": { NAME: "x" } })).assert_invalid("selects each app's pods");
}

#[test]
fn a_pull_secret_named_twice_is_listed_once() {
    let spec = json!({ "image": "i", "imagePullSecrets": [{ "name": "b" }, { "name": "a" }, { "name": "b" }] });
    let pod = &child(&app(spec, json!({})), "deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["imagePullSecrets"], json!([{ "name": "b" }, { "name": "a" }]));
}

#[test]
fn the_catalog_entry_gives_image_and_url_unless_turned_off() {
    let entry = |config| app(json!({ "image": "i" }), config).render().entry().map(String::from);
    assert_eq!(entry(json!({})).unwrap(), r#"{"image":"i","url":"http://greeter.shop.svc.cluster.local"}"#);
    assert_eq!(entry(json!({ "catalog": false })), None);
}

#[test]
fn an_unreadable_spec_names_its_field() {
    let app = app(json!({ "image": "i", "port": "http" }), json!({}));
    assert_eq!(app.error(), Error::Invalid(r#"spec.port: invalid type: string "http", expected u16"#.into()));
}

#[test]
fn ready_needs_the_latest_template_on_every_replica_and_no_other() {
    let assess = |state: State| three_replicas().observe("deployment", state).assess();
    assess(State::ready()).assert_ready().assert_status(json!({ "replicas": 3, "readyReplicas": 3 }));
    for state in [
        State::new(),
        State::mid_rollout(),
        State::ready().with(json!({ "metadata": { "generation": 2 } })),
        State::ready().with(json!({ "status": { "updatedReplicas": 2 } })),
        State::ready().with(json!({ "status": { "replicas": 4 } })),
        State::ready().with(json!({ "status": { "availableReplicas": 2 } })),
    ] {
        assess(state).assert_progressing("WaitingForReplicas");
    }
}

#[test]
fn terminating_pods_hold_up_a_rollout_but_not_a_settled_app() {
    let assess = |terminating: i64, rolled_out: &str| {
        let metadata = json!({ "annotations": { "deployment.kubernetes.io/revision": "2" } });
        let state =
            State::ready().with(json!({ "metadata": metadata, "status": { "terminatingReplicas": terminating } }));
        three_replicas().edit(json!({ "status": { "rolledOut": rolled_out } })).observe("deployment", state).assess()
    };
    assess(1, "1").assert_progressing("WaitingForReplicas");
    assess(1, "2").assert_ready();
    assess(0, "1").assert_ready().assert_status(json!({ "rolledOut": "2" }));
}

#[test]
fn a_failure_counts_only_when_it_is_about_the_latest_template() {
    let quota = json!([{ "type": "ReplicaFailure", "status": "True", "reason": "FailedCreate" }]);
    for (status, reason) in
        [(json!({}), "ProgressDeadlineExceeded"), (json!({ "conditions": quota }), "ReplicaFailure")]
    {
        let assess = |generation: i64| {
            let state = State::failed().with(json!({ "metadata": { "generation": generation }, "status": status }));
            three_replicas().observe("deployment", state).assess()
        };
        assess(1).assert_failed(reason);
        assess(2).assert_progressing("WaitingForReplicas");
    }
}

#[test]
fn a_real_services_settings_reach_its_pod_and_its_service() {
    let spec = json!({
        "image": "i",
        "serviceAccountName": "orders",
        "podLabels": { "tier": "web", NAME: "stolen" },
        "envValueFrom": { "Db": { "secretKeyRef": { "name": "s", "key": "k" } } },
        "volumes": [{ "name": "tmp", "mountPath": "/tmp", "emptyDir": {} }],
        "ports": [{ "name": "metrics", "port": 9090 }],
        "startupProbe": { "failureThreshold": 30 },
        "securityContext": { "runAsUser": 1654, "readOnlyRootFilesystem": true },
    });
    let rendered = app(spec, json!({})).render();
    rendered.child("service").assert_has(json!({ "spec": { "ports": [{ "name": "metrics", "port": 9090 }] } }));
    rendered.child("deployment").assert_has(json!({ "spec": { "template": {
        "metadata": { "labels": { "tier": "web", NAME: "greeter" } },
        "spec": {
            "serviceAccountName": "orders",
            "securityContext": { "runAsUser": 1654, "readOnlyRootFilesystem": null },
            "volumes": [{ "name": "tmp", "emptyDir": {}, "mountPath": null }],
            "containers": [{
                "name": "app",
                "env": [{ "name": "Db", "valueFrom": { "secretKeyRef": { "key": "k" } } }],
                "startupProbe": { "httpGet": { "path": "/healthz" }, "failureThreshold": 30 },
                "securityContext": { "readOnlyRootFilesystem": true, "runAsUser": null },
                "volumeMounts": [{ "name": "tmp", "mountPath": "/tmp", "emptyDir": null }],
            }],
        },
    } } }));
}

#[test]
fn an_apps_own_patch_needs_leave_and_comes_after_the_fleets() {
    let sidecar = |image: &str| json!({ "spec": { "containers": [{ "name": "proxy", "image": image }] } });
    let spec = json!({ "image": "i", "podTemplatePatch": sidecar("own") });
    app(spec.clone(), json!({})).assert_invalid("allowPodTemplatePatch");
    let config = json!({ "podTemplatePatch": sidecar("fleet"), "allowPodTemplatePatch": true });
    let containers = json!([{ "name": "app", "image": "i" }, { "name": "proxy", "image": "own" }]);
    app(spec, config)
        .render()
        .child("deployment")
        .assert_has(json!({ "spec": { "template": { "spec": { "containers": containers } } } }));
}

#[test]
fn an_adopted_service_leads_to_old_and_new_pods_throughout() {
    let theirs = json!({ "selector": { "matchLabels": { "release": "r", NAME: null, MANAGED_BY: null } } });
    let spec = |state: State| {
        let ports = json!({ "spec": { "ports": [{ "name": "web", "port": 80, "targetPort": "web" }] } });
        let app =
            three_replicas().observe("service", ports).observe("deployment", state.with(json!({ "spec": theirs })));
        child(&app, "service")["spec"].clone()
    };
    assert_eq!(spec(State::mid_rollout())["selector"], json!({ "release": "r" }));
    let targets = [State::mid_rollout(), State::ready()].map(|state| spec(state)["ports"][0].clone());
    assert_eq!(
        json!(targets.map(|port| [port["name"].clone(), port["targetPort"].clone()])),
        json!([["web", 8080], ["web", "http"]])
    );
}

#[test]
fn the_restart_mark_follows_only_what_is_used_and_depends_on_the_key() {
    let mark = |data: Value, key: &str| {
        let spec = json!({ "image": "i", "envValueFrom": { "A": { "secretKeyRef": { "name": "s", "key": "a" } } } });
        let app = app(spec, json!({ "restartOnChange": true })).related("secret/s", [json!({ "data": data })]);
        child(&app.secret("config-key", key), "deployment")["spec"]["template"]["metadata"]["annotations"].clone()
    };
    let first = mark(json!({ "a": "1" }), "k");
    assert_eq!(first, mark(json!({ "a": "1", "unused": "2" }), "k"));
    let spec = json!({ "image": "i", "envFrom": [{ "secretRef": { "name": "s" } }] });
    let running = app(spec, json!({ "restartOnChange": true }))
        .related("secret/s", [json!({})])
        .observe("deployment", State::ready());
    assert_eq!(child(&running, "deployment"), child(&running.related("secret/s", []), "deployment"));
    assert!(first != mark(json!({ "a": "2" }), "k") && first != mark(json!({ "a": "1" }), "other"));
}

#[test]
fn an_adopted_ports_name_outlasts_the_deployment_and_the_main_port_is_listed_once() {
    let app = three_replicas().observe("service", json!({ "metadata": { "annotations": { PORT_NAME: "web" } } }));
    assert_eq!(child(&app, "service")["spec"]["ports"][0]["name"], "web");
    let with = |port: u16| json!({ "image": "i", "ports": [{ "name": "web", "port": port }] });
    assert_eq!(items(&container(with(8080), json!({}))["ports"]).len(), 1);
    Case::<DotnetApp>::new(with(80)).assert_invalid("the main port's");
}

#[test]
fn the_pause_before_a_stop_is_left_out_where_the_server_has_no_sleep_action() {
    for (version, pauses) in [("v1.29.9-eks-abc", false), ("v1.30.0", true), ("v1.34.3", true), ("", false)] {
        let pod = &child(&three_replicas().cluster_version(version), "deployment")["spec"]["template"]["spec"];
        assert_eq!(pod["containers"][0]["lifecycle"].is_object(), pauses, "{version}");
    }
}

#[test]
fn the_pause_before_a_stop_fits_the_grace_period_and_gives_way_to_a_patch() {
    let grace = |seconds: i64| json!({ "spec": { "terminationGracePeriodSeconds": seconds } });
    let hooks = |name: &str, hooks: &Value| json!({ "spec": { "containers": [{ "name": name, "lifecycle": hooks }] } });
    let sleep = |seconds: i64| json!({ "preStop": { "sleep": { "seconds": seconds } } });
    let (exec, none) = (json!({ "exec": { "command": ["drain"] } }), Value::Null);
    let (own, start) = (json!({ "preStop": exec }), json!({ "postStart": exec }));
    for (fleets, apps, lifecycle) in [
        (grace(60), json!({}), sleep(5)),
        (grace(60), grace(2), sleep(2)),
        (grace(0), json!({}), none.clone()),
        (hooks("app", &own), grace(2), own.clone()),
        (json!({}), hooks("app", &sleep(20)), sleep(20)),
        (hooks("proxy", &own), json!({}), sleep(5)),
        (hooks("app", &start), json!({}), json!({ "postStart": exec, "preStop": sleep(5)["preStop"] })),
        (json!({}), hooks("app", &json!({ "$patch": "delete" })), none),
    ] {
        let config = json!({ "podTemplatePatch": fleets, "allowPodTemplatePatch": true });
        let container = container(json!({ "image": "i", "podTemplatePatch": apps }), config);
        assert_eq!(container["lifecycle"], lifecycle, "{fleets}, then {apps}");
    }
}
