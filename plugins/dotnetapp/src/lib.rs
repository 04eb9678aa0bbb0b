//! Operon's default plugin: a DotnetApp becomes a Deployment and a Service.

mod api;
mod resources;

use std::collections::BTreeMap;

use operon_sdk::{
    Api, Assessment, Child, Column, Description, Error, Health, Input, Kind, Output, Plugin, Value, Verdict, json,
    readiness, unexpanded,
};

use crate::{
    api::{Config, Spec, Status},
    resources::Resources,
};

const NAME: &str = "app.kubernetes.io/name";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub struct DotnetApp;
type App = Input<DotnetApp>;

operon_sdk::export!(DotnetApp);

impl Plugin for DotnetApp {
    type Spec = Spec;
    type Status = Status;
    type Config = Config;

    fn describe(config: &Config) -> Result<Description, Error> {
        check_resources("resources", config.resources.as_ref())?;
        if let Some(label) = [NAME, MANAGED_BY].into_iter().find(|label| config.labels.contains_key(*label)) {
            return Err(Error::Invalid(format!("labels: {label} selects each app's pods, so it can't be set")));
        }
        let api = Api::new("apps.operon.dev/v1alpha1", "DotnetApp", "dotnetapps")
            .about("An ASP.NET Core app: a Deployment, and a Service that leads to it.")
            .named_like_a_service()
            .scalable()
            .columns([
                Column::text("Image", ".spec.image"),
                Column::integer("Replicas", ".status.replicas"),
                Column::integer("Ready", ".status.readyReplicas"),
                Column::status(),
                Column::age(),
            ]);
        Ok(Description::new("dotnetapp", env!("CARGO_PKG_VERSION"), api).writes(Kind::DEPLOYMENT).writes(Kind::SERVICE))
    }

    fn render(app: &App) -> Result<Output, Error> {
        check_resources("spec.resources", app.spec.resources.as_ref())?;
        let mut deployment = Child::new("deployment", deployment(app));
        if app.spec.replicas.is_none() {
            deployment = deployment.leave("/spec/replicas");
        }
        let output = Output::new([deployment, Child::new("service", service(app))]);
        if !app.config.catalog {
            return Ok(output);
        }
        Ok(output.with_entry(json!({ "image": app.spec.image, "url": url(app) }).to_string()))
    }

    fn assess(app: &App) -> Result<Assessment<Status>, Error> {
        let deployment = app.children.get("deployment").unwrap_or(&Value::Null);
        let count = |field: &str| deployment["status"][field].as_i64().unwrap_or(0);
        let mut verdict = readiness::deployment(deployment);

        // Pods that are shutting down hold up the end of a rollout. After that they are just a drain or a scale-down.
        let revision = deployment["metadata"]["annotations"]["deployment.kubernetes.io/revision"].as_str();
        let mut rolled_out = app.status["rolledOut"].as_str();
        if verdict.health == Health::Ready {
            if count("terminatingReplicas") > 0 && rolled_out != revision {
                verdict = Verdict::progressing("WaitingForReplicas", "Old pods are still shutting down");
            } else {
                rolled_out = revision;
            }
        }

        let status = Status {
            replicas: count("replicas"),
            ready_replicas: count("readyReplicas"),
            selector: selector(app).iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","),
            url: url(app),
            rolled_out: rolled_out.map(String::from),
        };
        let mut assessment = Assessment::<Status>::of_children(&app.children);
        (assessment.verdict, assessment.status) = (verdict, status);
        Ok(assessment)
    }
}

fn deployment(app: &App) -> Value {
    let spec = &app.spec;
    // The API server refuses a list that names one Secret twice.
    let mut pull_secrets = Vec::new();
    for secret in spec.image_pull_secrets.iter().flatten() {
        if !pull_secrets.contains(&secret) {
            pull_secrets.push(secret);
        }
    }
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": app.metadata.name, "labels": labels(app) },
        "spec": {
            "replicas": spec.replicas,
            "selector": { "matchLabels": selector(app) },
            "template": {
                "metadata": { "labels": labels(app) },
                "spec": {
                    "imagePullSecrets": (!pull_secrets.is_empty()).then_some(pull_secrets),
                    "containers": [{
                        "name": "app",
                        "image": spec.image,
                        "ports": [{ "name": "http", "containerPort": spec.port, "protocol": "TCP" }],
                        "env": env(app),
                        "envFrom": spec.env_from,
                        "readinessProbe": { "httpGet": { "path": spec.health_path, "port": "http" } },
                        "resources": Resources::built_in()
                            .overlay(app.config.resources.as_ref())
                            .overlay(spec.resources.as_ref()),
                    }],
                },
            },
        },
    })
}

fn service(app: &App) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "name": app.metadata.name, "labels": labels(app) },
        "spec": {
            "type": "ClusterIP",
            "selector": selector(app),
            // By name, so that old and new pods both answer while a change of port rolls out.
            "ports": [{ "name": "http", "port": 80, "targetPort": "http", "protocol": "TCP" }],
        },
    })
}

fn selector(app: &App) -> BTreeMap<String, String> {
    BTreeMap::from([(NAME.into(), app.metadata.name.clone()), (MANAGED_BY.into(), app.manager())])
}

fn labels(app: &App) -> BTreeMap<String, String> {
    app.config.labels.clone().into_iter().chain(selector(app)).collect()
}

fn url(app: &App) -> String {
    format!("http://{}.{}.svc.{}", app.metadata.name, app.metadata.namespace, app.config.cluster_domain)
}

fn env(app: &App) -> Vec<Value> {
    let mut env = app.config.env.clone();
    env.insert("ASPNETCORE_URLS".into(), format!("http://+:{}", app.spec.port));
    env.extend(app.spec.env.clone().unwrap_or_default());
    env.iter().map(|(name, value)| json!({ "name": name, "value": unexpanded(value) })).collect()
}

fn check_resources(field: &str, resources: Option<&Resources>) -> Result<(), Error> {
    match resources.and_then(Resources::contradiction) {
        Some(name) => Err(Error::Invalid(format!("{field}: the {name} request is above its limit"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
