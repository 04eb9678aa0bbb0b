//! Operon's default plugin: a DotnetApp becomes a Deployment and a Service.

mod api;
mod pod;
mod resources;
mod restarts;
mod shapes;

use operon_sdk::{
    Api, Assessment, Child, Column, Description, Error, Health, Input, Kind, Needs, Output, Plugin, Value, Verdict,
    json, readiness,
};

use crate::{
    api::{Config, Spec, Status},
    resources::Resources,
};

const NAME: &str = "app.kubernetes.io/name";
const PORT_NAME: &str = "apps.operon.dev/port-name";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

pub struct DotnetApp;
type App = Input<DotnetApp>;

operon_sdk::export!(DotnetApp, without_webhooks);

/// Unlike the standard library's version of it, this one uses the heap that `operon build` provides.
#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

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
        let plain = Description::new("dotnetapp", env!("CARGO_PKG_VERSION"), api)
            .writes(Kind::DEPLOYMENT)
            .writes(Kind::SERVICE);
        Ok(if config.restart_on_change {
            plain.reads(Kind::CONFIG_MAP).reads(Kind::SECRET).generates_secrets()
        } else {
            plain
        })
    }

    fn needs(app: &App) -> Result<Needs, Error> {
        Ok(restarts::needs(app))
    }

    fn render(app: &App) -> Result<Output, Error> {
        check_resources("spec.resources", app.spec.resources.as_ref())?;
        if !app.spec.pod_template_patch.is_null() && !app.config.allow_pod_template_patch {
            return Err(Error::Invalid(
                "spec.podTemplatePatch: the Plugin's config doesn't set allowPodTemplatePatch".into(),
            ));
        }
        if items(&app.spec.ports)
            .iter()
            .any(|port| port["name"] == "http" || (port["port"] == 80 && pod::protocol(port) == "TCP"))
        {
            return Err(Error::Invalid("spec.ports: the name http and the number 80 are the main port's".into()));
        }
        let mut deployment = Child::new("deployment", deployment(app)?);
        if app.spec.replicas.is_none() {
            deployment = deployment.leave("/spec/replicas");
        }
        // All that a render takes from live children is what an adopted app had before.
        let is_adopted = adopted_name(app).is_some() || selector(app)["matchLabels"] != identity(app);
        let output = Output::new([deployment, Child::new("service", service(app))]).settled(!is_adopted);
        let output = if goes_by_number(app) { output } else { output.ignoring_status_but(&[]) };
        if !app.config.catalog {
            return Ok(output);
        }
        Ok(output.with_entry(json!({ "image": app.spec.image, "url": url(app) }).to_string()))
    }

    fn assess(app: &App) -> Result<Assessment<Status>, Error> {
        let deployment = app.child("deployment");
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
            selector: members(&selector(app)["matchLabels"])
                .map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))
                .collect::<Vec<_>>()
                .join(","),
            url: url(app),
            rolled_out: rolled_out.map(String::from),
        };
        let mut assessment = Assessment::<Status>::of_children(&app.children);
        (assessment.verdict, assessment.status) = (verdict, status);
        Ok(assessment.settled(true))
    }
}

fn deployment(app: &App) -> Result<Value, Error> {
    let mut deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": app.metadata.name, "labels": labels(app) },
        "spec": { "replicas": app.spec.replicas, "selector": selector(app) },
    });
    // `json!` would copy it.
    deployment["spec"]["template"] = pod::template(app)?;
    Ok(deployment)
}

fn service(app: &App) -> Value {
    let further = |port: &Value| json!({ "name": port["name"], "port": port["port"], "targetPort": port["port"], "protocol": pod::protocol(port) });
    let ports: Vec<_> = [main_port(app)].into_iter().chain(items(&app.spec.ports).iter().map(further)).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": { "name": app.metadata.name, "labels": labels(app), "annotations": adopted_name(app).map(|name| json!({ PORT_NAME: name })) },
        "spec": { "type": "ClusterIP", "selector": selector(app)["matchLabels"], "ports": ports },
    })
}

/// An adopted Service does, until every pod knows our name for the port.
fn goes_by_number(app: &App) -> bool {
    adopted_name(app).is_some() && live_port(app)["targetPort"] != "http"
}

/// It leads to the pods' port by name, so that old and new pods both answer while a change of port rolls out.
fn main_port(app: &App) -> Value {
    let mut port = json!({ "name": "http", "port": 80, "targetPort": "http", "protocol": "TCP" });
    let Some(name) = adopted_name(app) else { return port };
    if !name.is_empty() || items(&app.spec.ports).is_empty() {
        port["name"] = json!(Some(name).filter(|name| !name.is_empty()));
    }
    let deployment = app.child("deployment");
    let is_named = deployment["spec"]["template"]["spec"]["containers"][0]["ports"][0]["name"] == "http";
    if goes_by_number(app) && !(is_named && readiness::deployment(deployment).health == Health::Ready) {
        port["targetPort"] = app.spec.port.into();
    }
    port
}

fn live_port(app: &App) -> &Value {
    items(&app.child("service")["spec"]["ports"]).iter().find(|live| live["port"] == 80).unwrap_or(&Value::Null)
}

/// An adopted Service keeps its port's name, which Ingresses refer to. It is noted on the Service, so that it outlasts
/// the adopted Deployment.
fn adopted_name(app: &App) -> Option<&str> {
    let is_adopted = || live_port(app).is_object() && selector(app)["matchLabels"] != identity(app);
    let noted = app.child("service")["metadata"]["annotations"][PORT_NAME].as_str();
    noted.or_else(|| is_adopted().then(|| live_port(app)["name"].as_str().unwrap_or_default()))
}

fn identity(app: &App) -> Value {
    json!({ NAME: app.metadata.name, MANAGED_BY: app.manager() })
}

/// A Deployment's selector can't change, so one that was adopted keeps its own.
fn selector(app: &App) -> Value {
    let live = &app.child("deployment")["spec"]["selector"];
    if live["matchLabels"].is_object() { live.clone() } else { json!({ "matchLabels": identity(app) }) }
}

fn labels(app: &App) -> Value {
    let mut labels = identity(app);
    app.config.labels.iter().for_each(|(name, value)| labels[name] = value.as_str().into());
    labels
}

fn url(app: &App) -> String {
    format!("http://{}.{}.svc.{}", app.metadata.name, app.metadata.namespace, app.config.cluster_domain)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn members(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn check_resources(field: &str, resources: Option<&Resources>) -> Result<(), Error> {
    match resources.and_then(Resources::contradiction) {
        Some(name) => Err(Error::Invalid(format!("{field}: the {name} request is above its limit"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
