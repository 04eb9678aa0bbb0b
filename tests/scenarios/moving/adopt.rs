use crate::harness::*;

/// As Helm 3 leaves them: every field is its own, defaults too.
async fn legacy(world: &World, name: &str) {
    let container =
        json!({ "ports": [{ "name": "web", "containerPort": 8080 }], "env": [{ "name": "OLD", "value": "1" }] });
    let (mut deployment, helm) = (deployment(name, name, container), world.api.clone().with_manager("helm"));
    deployment["spec"]["replicas"] = 12.into();
    let spec = json!({ "selector": { "app": name }, "ports": [{ "name": "web", "port": 80, "targetPort": "web" }] });
    for object in [deployment, object(&SERVICE, name, json!({ "spec": spec }))] {
        helm.create(&kind_of(&object), &object).await.unwrap();
    }
}

#[tokio::test]
async fn a_folder_is_adopted_parent_by_parent_all_or_nothing() {
    let (world, _host) = World::serving(&[]).await;
    std::fs::create_dir(world.path("apps")).unwrap();
    for (name, spec) in [
        ("good", json!({})),
        ("owned", json!({})),
        ("shrunk", json!({ "replicas": 2 })),
        ("moved", json!({ "port": 5000 })),
        ("shared", json!({})),
    ] {
        legacy(&world, name).await;
        world.file(&format!("apps/{name}.json"), app(name, spec).to_string());
    }
    let spec = json!({ "selector": { "app": "shared" }, "ports": [{ "port": 80, "targetPort": "web" }] });
    world.apply(&object(&SERVICE, "second", json!({ "spec": spec }))).await;
    let owner = json!({ "apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": "1", "controller": true });
    world.patch(&SERVICE, "owned", json!({ "metadata": { "ownerReferences": [owner] } })).await;
    world.k("annotate service good example.com/address=given --field-manager=balancer").await;
    let everything = async || world.k("get deployments,services,dotnetapps -o yaml --show-managed-fields").await;
    let (before, old) = (everything().await, world.get(&DEPLOYMENT, "good").await);
    let adopt = async |flags: &[&str]| {
        world.operon(&[&["adopt", "-f", &world.path("apps"), "--keep-manager=balancer"], flags].concat()).await
    };

    let preview = adopt(&["--dry-run"]).await;
    assert_has(
        &preview.stdout,
        &[
            "! Deployment good is taken from helm",
            "- Deployment good spec.template.spec.containers[main]",
            "refused: Service default/owned is controlled by Namespace default",
            "refused: Deployment shrunk would go from 12 replicas to 2",
            "refused: Service moved would lead port 80 to 5000",
            "refused: Service second leads to the port \"web\", which the new pods wouldn't have",
        ],
    );
    assert_has(&adopt(&[]).await.failed(), &["--yes"]);
    assert_eq!(everything().await, before);

    assert_has(&adopt(&["--yes"]).await.failed(), &["4 of the parents"]);
    world.until(&APP, "good", is_observed).await;
    let (new, service) = (world.get(&DEPLOYMENT, "good").await, world.get(&SERVICE, "good").await);
    assert_eq!([uid(&new), text(&new["metadata"]["ownerReferences"][0]["name"])], [uid(&old), "good"]);
    assert_eq!([&new["spec"]["replicas"], &new["spec"]["selector"]], [&json!(12), &old["spec"]["selector"]]);
    assert_eq!(items(&new["spec"]["template"]["spec"]["containers"]).len(), 1);
    assert_eq!([&container(&new)["name"], &service["spec"]["selector"]["app"]], ["app", "good"]);
    assert_eq!(service["metadata"]["annotations"]["example.com/address"], "given");
    assert!(!world.k("get deployment/good service/good -o yaml --show-managed-fields").await.contains("helm"));
    assert!(
        world.get(&DEPLOYMENT, "owned").await["metadata"]["labels"].is_null()
            && world.get(&APP, "owned").await.is_null()
    );

    // A parent that came through Git first. A claim that is refused takes the earlier ones back.
    legacy(&world, "git").await;
    world.apply(&app("git", json!({}))).await;
    assert_has(&world.becomes(&APP, "git", "ChildConflict").await, &["operon adopt"]);
    let rule = json!({ "apiGroups": [""], "apiVersions": ["v1"], "resources": ["services"], "operations": ["UPDATE"] });
    let spec = json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [{ "expression": "request.dryRun && !has(object.spec.externalIPs)" }] });
    world.apply(&object(&Kind::ADMISSION_POLICY, "no", json!({ "spec": spec }))).await;
    world
        .apply(&object(
            &Kind::ADMISSION_POLICY_BINDING,
            "no",
            json!({ "spec": { "policyName": "no", "validationActions": ["Deny"] } }),
        ))
        .await;
    let probe = ["patch", "service", "owned", "--dry-run=server", "-p", r#"{"spec":{"externalIPs":["192.0.2.1"]}}"#];
    eventually("the policy", async || when(world.kubectl(&probe).await.code, |code| *code == Some(1))).await;
    let old = world.get(&DEPLOYMENT, "git").await;
    assert_has(&world.operon(&["adopt", "dotnetapp/git", "-y"]).await.stdout, &["is as it was: can't take Service"]);
    let back = world.get(&DEPLOYMENT, "git").await;
    assert!(back["spec"] == old["spec"] && back["metadata"]["labels"].is_null(), "{back}");
    world.delete(&Kind::ADMISSION_POLICY_BINDING, "no").await;
    eventually("the policy to go", async || when(world.kubectl(&probe).await.code, |code| *code == Some(0))).await;
    world.operon(&["adopt", "dotnetapp/git", "-y"]).await.ok();
    world.becomes(&APP, "git", "WaitingForReplicas").await;
}

#[tokio::test]
async fn a_hot_fix_is_reported_and_diff_shows_what_resuming_would_revert() {
    let (world, _host) = World::serving(&[]).await;
    world.app("greeter", json!({ "env": { "Level": "info" } })).await;
    world.k("rollout restart deployment/greeter").await;
    world.k("scale deployment/greeter --replicas=3").await;
    world.k("set env deployment/greeter Debug=1").await;
    let reported = world.until(&APP, "greeter", |app| condition(app, "Drifted")["reason"] == "FieldsAdded").await;
    let added = r#"kubectl-set added spec.template.spec.containers[{"name":"app"}].env[{"name":"Debug"}].name to Deployment default/greeter"#;
    assert_eq!(condition(&reported, "Drifted")["message"], added);

    world.k("annotate dotnetapp greeter operon.dev/paused=true").await;
    world.until(&APP, "greeter", |app| condition(app, "Paused").is_object()).await;
    world.k("set env deployment/greeter Level=trace").await;
    world.k("delete service greeter").await;
    let diff = world.operon(&["diff", "builtin:dotnetapp"]).await;
    assert_has(
        &diff.stdout,
        &["default/greeter is paused", "env[Level].value: trace → info", "+ Service greeter is created"],
    );
    assert!(diff.code == Some(1) && !diff.stdout.contains("Debug") && !diff.stdout.contains("replicas"), "{diff:?}");

    world.k("set env deployment/greeter Debug-").await;
    world.k("annotate dotnetapp greeter operon.dev/paused-").await;
    world.until(&APP, "greeter", |app| condition(app, "Paused").is_null() && condition(app, "Drifted").is_null()).await;
}
