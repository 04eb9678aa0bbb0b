//! The pod template.

use operon_sdk::{Error, Value, json, patch, unexpanded};

use crate::{App, items, members, resources::Resources, restarts, selector};

/// Of `securityContext`, these are the pod's. The rest are the container's.
const OF_THE_POD: [&str; 5] = ["runAsNonRoot", "runAsUser", "runAsGroup", "fsGroup", "seccompProfile"];
/// Of a volume, these are its mount's. The rest are its source.
const OF_THE_MOUNT: [&str; 3] = ["mountPath", "subPath", "readOnly"];
const DRAIN_SECONDS: i64 = 5;

pub fn template(app: &App) -> Result<Value, Error> {
    let (spec, config) = (&app.spec, &app.config);
    // The API server refuses a list that names one Secret twice.
    let mut pull_secrets = Vec::new();
    for secret in items(&spec.image_pull_secrets) {
        if !pull_secrets.contains(secret) {
            pull_secrets.push(secret.clone());
        }
    }
    // The Service may offer the main port under its own number too.
    let further = items(&spec.ports).iter().filter(|port| port["port"] != spec.port || protocol(port) != "TCP");
    let ports: Vec<_> = [json!({ "name": "http", "port": spec.port })].into_iter().chain(further.cloned()).collect();
    let port =
        |port: &Value| json!({ "name": port["name"], "containerPort": port["port"], "protocol": protocol(port) });
    let mount = |volume: &Value| only(volume, &|field| field == "name" || OF_THE_MOUNT.contains(&field));
    let source = |volume: &Value| only(volume, &|field| !OF_THE_MOUNT.contains(&field));
    let mut template = json!({
        "metadata": { "labels": config.labels, "annotations": spec.pod_annotations },
        "spec": {
            "serviceAccountName": spec.service_account_name,
            "imagePullSecrets": each(&pull_secrets, &Value::clone),
            "securityContext": only(&spec.security_context, &|field| OF_THE_POD.contains(&field)),
            "volumes": each(items(&spec.volumes), &source),
            "containers": [{
                "name": "app",
                "image": spec.image,
                "ports": each(&ports, &port),
                "env": env(app)?,
                "envFrom": spec.env_from,
                "readinessProbe": probe(app, &json!({})),
                "livenessProbe": probe(app, &spec.liveness_probe),
                "startupProbe": probe(app, &spec.startup_probe),
                "securityContext": only(&spec.security_context, &|field| !OF_THE_POD.contains(&field)),
                "volumeMounts": each(items(&spec.volumes), &mount),
                "resources": Resources::built_in().overlay(config.resources.as_ref()).overlay(spec.resources.as_ref()),
            }],
        },
    });
    for (name, value) in spec.pod_labels.iter().flatten() {
        template["metadata"]["labels"][name] = value.as_str().into();
    }
    apply_patches(app, &mut template);
    if let Some(seconds) = drain_seconds(app) {
        patch(&mut template, &pre_stop(json!({ "sleep": { "seconds": seconds } })));
    }
    // Last, so that no patch takes the pods from their Deployment.
    let mut marks = json!({ "labels": selector(app)["matchLabels"] });
    if let Some(mark) = restarts::mark(app)? {
        marks["annotations"][restarts::ANNOTATION] = mark.into();
    }
    patch(&mut template["metadata"], &marks);
    Ok(template)
}

fn apply_patches(app: &App, template: &mut Value) {
    let changes = [&app.config.pod_template_patch, &app.spec.pod_template_patch];
    changes.into_iter().filter(|change| change.is_object()).for_each(|change| patch(template, change));
}

/// Requests still reach a pod for a moment after it is told to stop, so the app goes on serving for this long.
fn drain_seconds(app: &App) -> Option<i64> {
    // A hook has one handler. An empty hook that comes through the patches unchanged is one that they leave to us.
    let mut patched = pre_stop(json!({}));
    apply_patches(app, &mut patched);
    let container = items(&patched["spec"]["containers"]).iter().find(|container| container["name"] == "app")?;
    let is_ours = container["lifecycle"]["preStop"] == json!({});
    let has_sleep_action = app.cluster.minor().is_some() && !app.cluster.is_older_than(1, 30);
    // The API server refuses a sleep that outlasts the grace period.
    let seconds = patched["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(DRAIN_SECONDS).min(DRAIN_SECONDS);
    (is_ours && has_sleep_action && seconds > 0).then_some(seconds)
}

fn pre_stop(hook: Value) -> Value {
    json!({ "spec": { "containers": [{ "name": "app", "lifecycle": { "preStop": hook } }] } })
}

pub fn protocol(port: &Value) -> &str {
    port["protocol"].as_str().unwrap_or("TCP")
}

/// Null in place of an empty list.
fn each(items: &[Value], convert: &dyn Fn(&Value) -> Value) -> Value {
    if items.is_empty() { Value::Null } else { items.iter().map(convert).collect() }
}

/// Null in place of an empty map.
fn only(map: &Value, keep: &dyn Fn(&str) -> bool) -> Value {
    let mut kept = Value::Null;
    members(map).filter(|(name, _)| keep(name)).for_each(|(name, value)| kept[name] = value.clone());
    kept
}

fn probe(app: &App, given: &Value) -> Value {
    let mut probe = only(given, &|field| field != "path");
    if given.is_object() {
        probe["httpGet"] = json!({ "path": given["path"].as_str().unwrap_or(&app.spec.health_path), "port": "http" });
    }
    probe
}

fn env(app: &App) -> Result<Vec<Value>, Error> {
    let (mut env, urls) = (Value::Null, ("ASPNETCORE_URLS".to_owned(), format!("http://+:{}", app.spec.port)));
    for (name, value) in app.config.env.iter().chain([(&urls.0, &urls.1)]).chain(app.spec.env.iter().flatten()) {
        env[name] = json!({ "name": name, "value": unexpanded(value) });
    }
    for (name, source) in members(&app.spec.env_value_from) {
        if app.spec.env.as_ref().is_some_and(|env| env.contains_key(name)) {
            return Err(Error::Invalid(format!("spec.envValueFrom.{name}: spec.env sets it too")));
        }
        env[name] = json!({ "name": name, "valueFrom": source });
    }
    Ok(env.as_object_mut().into_iter().flatten().map(|(_, variable)| variable.take()).collect())
}
