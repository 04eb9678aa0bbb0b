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
    /// Other objects to read, which templates see under `related`. By key.
    #[serde(default)]
    pub reads: BTreeMap<String, ReadConfig>,
    /// Random values to generate once for each parent, which templates see under `secrets`. By name.
    #[serde(default)]
    pub secrets: BTreeMap<String, SecretConfig>,
    /// Children to make when a parent is deleted. It goes once they are all ready. By key.
    #[serde(default)]
    pub finalize: BTreeMap<String, ChildConfig>,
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
    /// An expression for a list of patches to the rendered object.
    pub patches: Option<String>,
    /// An expression. While it is false the child isn't rendered, and what exists of it stays.
    pub wait_until: Option<String>,
    /// The keys of the children that must be up to date and ready before this one is created or changed.
    #[serde(default)]
    pub after: Vec<String>,
    /// What the child outlasts.
    #[serde(default)]
    pub keep: Vec<Keep>,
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

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Keep {
    WhenOmitted,
    UntilFinalized,
    AfterParent,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadConfig {
    pub api_version: String,
    pub kind: String,
    /// An expression for the object's name. Templates get that object, or none.
    pub name: Option<String>,
    /// An expression for a label selector, as text or as a map. Templates get a list.
    pub selector: Option<String>,
    /// An expression for the namespace, in place of the parent's.
    pub namespace: Option<String>,
    /// An expression. Nothing is read unless it is true.
    pub when: Option<String>,
    /// The kind's plural, where English rules get it wrong.
    pub plural: Option<String>,
    /// For a custom kind that has no namespace.
    pub cluster_scoped: Option<bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SecretConfig {
    /// 32 unless set.
    pub length: Option<u32>,
    /// The characters to draw from, in place of letters and digits.
    pub alphabet: Option<String>,
    /// Keep the value when the parent goes.
    #[serde(default)]
    pub keep_after_parent: bool,
}

impl Config {
    /// Each child and each child of `finalize`: where it stands in the config, its key, and its settings.
    pub fn all_children(&self) -> impl Iterator<Item = (String, &String, &ChildConfig)> {
        let sections = [("children", &self.children), ("finalize", &self.finalize)].into_iter();
        sections.flat_map(|(section, all)| all.iter().map(move |(key, child)| (format!("{section}.{key}"), key, child)))
    }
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
