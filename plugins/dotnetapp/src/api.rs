//! The DotnetApp kind and the plugin's config. Doc comments here are what `kubectl explain` shows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resources::Resources;

/// What to run.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The container image, such as registry.example.com/greeter:1.0.
    #[schemars(length(min = 1, max = 1024), pattern(r"^\S+$"))]
    pub image: String,

    /// How many pods to run; 0 stops the app. Left out, the count starts at 1 and belongs to whoever scales the
    /// Deployment. An autoscaler that is aimed at the DotnetApp itself needs it set.
    #[schemars(range(min = 0, max = 2147483647))]
    pub replicas: Option<i32>,

    /// The port on which ASP.NET Core is told to listen. The Service's port 80 leads to it.
    #[serde(default = "default_port")]
    #[schemars(range(min = 1))]
    pub port: u16,

    /// The path that the readiness probe requests.
    #[serde(default = "default_health_path")]
    #[schemars(length(max = 1024), pattern(r"^/\S*$"))]
    pub health_path: String,

    /// Environment variables, by name. The app gets each value as it is written: $(NAME) isn't expanded.
    #[schemars(extend("maxProperties" = 500, "x-kubernetes-validations" = [{
        "rule": "self.all(name, name != '' && !name.contains('='))",
        "message": "the name of an environment variable can't be empty or contain '='",
    }]))]
    pub env: Option<BTreeMap<String, String>>,

    /// ConfigMaps and Secrets whose keys become environment variables.
    #[schemars(length(max = 100))]
    pub env_from: Option<Vec<EnvSource>>,

    /// CPU and memory. Each amount overrides the fleet's default for it, which starts as requests of 50m and 64Mi
    /// and a memory limit of 128Mi.
    pub resources: Option<Resources>,

    /// Secrets with credentials for the image's registry.
    pub image_pull_secrets: Option<Vec<PullSecret>>,
}

fn default_port() -> u16 {
    8080
}

fn default_health_path() -> String {
    "/healthz".into()
}

/// One ConfigMap or one Secret.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.configMapRef) != has(self.secretRef)",
    "message": "set either configMapRef or secretRef",
}]))]
pub struct EnvSource {
    /// Put before each key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// A ConfigMap in the app's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_ref: Option<Reference>,
    /// A Secret in the app's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<Reference>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// Its name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// Start the app even if it doesn't exist.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optional: Option<bool>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PullSecret {
    /// The name of a Secret in the app's namespace.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// What runs.
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// How many pods there are, of any template.
    pub replicas: i64,
    /// How many of them are ready.
    pub ready_replicas: i64,
    /// The label selector of the pods.
    pub selector: String,
    /// The app's address inside the cluster.
    pub url: String,
    /// The Deployment's revision number when a rollout last finished.
    pub rolled_out: Option<String>,
}

/// Defaults for every app.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    /// CPU and memory, where an app doesn't set them.
    pub resources: Option<Resources>,
    /// Environment variables, where an app's `env` doesn't set them.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Labels for every Deployment, Service and pod.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// Whether apps are listed in the catalog.
    #[serde(default = "default_catalog")]
    pub catalog: bool,
    /// The DNS domain in each app's URL.
    #[serde(default = "default_cluster_domain")]
    pub cluster_domain: String,
}

fn default_catalog() -> bool {
    true
}

fn default_cluster_domain() -> String {
    "cluster.local".into()
}
