//! The config, which is the whole of a template plugin. docs/templates.md is its reference.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Config {
    /// The Plugin's name.
    pub name: String,
    /// Shown in the Plugin's status.
    pub version: Option<String>,
    pub api: ApiConfig,
    /// Settings for the whole fleet, which templates see as `values`.
    #[serde(default)]
    pub values: Map<String, Value>,
    /// A template that runs first. The variables that it sets are seen by all others, and by expressions.
    #[serde(default)]
    pub prelude: String,
    /// Templates to include or import, by name.
    #[serde(default)]
    pub partials: BTreeMap<String, String>,
    /// By key.
    pub children: BTreeMap<String, ChildConfig>,
    /// The parent's status fields, by name.
    #[serde(default)]
    pub status: BTreeMap<String, StatusField>,
    /// The reason of the Ready condition when every child is ready.
    pub ready_reason: Option<String>,
    /// An expression for the parent's catalog entry, or for none.
    pub catalog: Option<String>,
}

/// The kind to serve.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApiConfig {
    /// Group and version, such as web.example.com/v1.
    pub api_version: String,
    pub kind: String,
    pub plural: Option<String>,
    pub description: Option<String>,
    #[serde(default)]
    pub short_names: Vec<String>,
    #[serde(default)]
    pub cluster_scoped: bool,
    /// Admit only names that a Service can have too.
    #[serde(default)]
    pub named_like_a_service: bool,
    /// Serve the scale subresource, from spec.replicas, status.replicas and status.selector.
    #[serde(default)]
    pub scalable: bool,
    /// The columns of `kubectl get`, before status and age.
    #[serde(default)]
    pub columns: Vec<ColumnConfig>,
    /// The OpenAPI schema of `spec`.
    pub spec: Map<String, Value>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ColumnConfig {
    pub name: String,
    pub r#type: Option<String>,
    pub json_path: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChildConfig {
    /// Renders one object as YAML. Its apiVersion and kind are plain text.
    pub template: String,
    /// An expression. The child exists only while it is true.
    pub when: Option<String>,
    /// An expression for a list. There is a child for each `item` in it.
    pub each: Option<String>,
    /// JSON pointers to fields that belong to others whenever the template doesn't render them.
    #[serde(default)]
    pub leave: Vec<String>,
    /// Delete the child and create it again when a change touches an immutable field.
    #[serde(default)]
    pub recreate: bool,
    /// An expression about `child`, in place of the usual test of readiness.
    pub ready: Option<String>,
    /// An expression about `child` that is true when waiting won't help.
    pub failed: Option<String>,
    /// The kind's plural, where English rules get it wrong.
    pub plural: Option<String>,
    /// For a custom kind that has no namespace.
    pub cluster_scoped: Option<bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StatusField {
    /// string, integer, number, boolean, object or array.
    pub r#type: Option<String>,
    pub description: Option<String>,
    /// An expression. None leaves the field out.
    pub value: String,
}
