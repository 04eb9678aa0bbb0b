//! What crosses the sandbox, in a form that no WIT version owns. None of it has been checked yet.

use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use crate::{
    json,
    k8s::{
        conditions::{Condition, Verdict},
        kind::Kind,
    },
    problem::{Problem, Reason},
};

/// A loaded plugin. The sandbox implements this, with a fresh instance for each call.
pub trait Guest: Send + Sync {
    fn describe(&self, config: &str) -> Call<Description>;
    /// The same plugin, with what it can do once for this config done. It must be given no other.
    fn prepared(&self, _config: &str) -> Option<Arc<dyn Guest>> {
        None
    }
    fn render(&self, input: &Input) -> Call<Output>;
    fn assess(&self, input: &Input) -> Call<Assessment>;
    /// Of the input, it is given only the parent, the config and the context.
    fn needs(&self, input: &Input) -> Call<Requests>;
    fn finalize(&self, input: &Input) -> Call<Cleanup>;
    fn validate(&self, input: &Input, request: &str) -> Call<Review>;
    /// Of the input, it is given only the parent, the config and the context.
    fn mutate(&self, input: &Input, request: &str) -> Call<Mutation>;
    fn convert(&self, objects: &[String], api_version: &str, config: &str) -> Call<Vec<String>>;
}

#[derive(Debug)]
pub struct Call<T> {
    pub result: Result<T, Failure>,
    pub logs: Vec<LogLine>,
}

/// How a [`Failure::Trap`] starts when the call's time is up.
pub const OUT_OF_TIME: &str = "ran longer than limits.callTime";

#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    /// The plugin says that its input is wrong.
    Invalid(String),
    /// The plugin asks to be tried again.
    Retry(String),
    /// The plugin crashed or broke a limit.
    Trap(String),
}

impl Failure {
    /// `call` is its name.
    pub fn problem(self, call: &str) -> Problem {
        match self {
            Self::Invalid(why) => Problem::new(Reason::InvalidSpec, why),
            Self::Retry(why) => Problem::new(Reason::PluginError, why),
            Self::Trap(why) => Problem::new(Reason::PluginTrapped, format!("{call} failed: the plugin {why}")),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct LogLine {
    pub level: Level,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Debug, Clone)]
pub struct Description {
    pub name: String,
    pub version: String,
    pub crd: String,
    pub writes: Vec<ChildKind>,
    pub reads: Vec<Kind>,
    pub generates_secrets: bool,
    pub finalizes: bool,
    pub config_schema: Option<String>,
    pub options: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ChildKind {
    pub kind: Kind,
    pub restart_paths: Vec<String>,
    pub options: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Input<'a> {
    pub parent: &'a str,
    pub config: &'a str,
    /// Keys and objects.
    pub children: Vec<(&'a str, &'a str)>,
    /// The key of each request, and the objects that it found.
    pub related: Vec<(&'a str, Vec<&'a str>)>,
    /// Names and values.
    pub secrets: Vec<(&'a str, &'a str)>,
    pub context: &'a str,
    /// The CPU time that the host has taken to prepare it, which counts as the call's.
    pub spent: std::time::Duration,
}

#[derive(Debug, Clone, Default)]
pub struct Output {
    pub children: Vec<Child>,
    pub childless: bool,
    /// Names and values.
    pub catalog: Vec<(String, String)>,
    pub options: Option<String>,
}

impl Output {
    /// Whatever each says of itself in its options.
    pub fn has_content_of(&self, other: &Self) -> bool {
        (&self.children, self.childless, &self.catalog) == (&other.children, other.childless, &other.catalog)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Child {
    pub key: String,
    pub content: Content,
    pub after: Vec<String>,
    pub leave: Vec<String>,
    pub keep_when_omitted: bool,
    pub keep_after_parent: bool,
    pub keep_until_finalized: bool,
    pub recreate: bool,
    pub options: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Object(String),
    NotYet(String),
}

#[derive(Debug, Clone)]
pub struct Assessment {
    pub parent: Verdict,
    pub children: Vec<(String, Verdict)>,
    pub idle: bool,
    pub conditions: Vec<Condition>,
    pub status: Option<String>,
    pub requeue_after_seconds: Option<u32>,
    pub options: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Requests {
    pub objects: Vec<ObjectRequest>,
    pub secrets: Vec<SecretRequest>,
    pub options: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ObjectRequest {
    pub key: String,
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub selection: Selection,
    pub options: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Selection {
    Name(String),
    Labels(String),
}

#[derive(Debug, Clone)]
pub struct SecretRequest {
    pub name: String,
    pub length: u32,
    pub alphabet: Option<String>,
    pub keep_after_parent: bool,
    pub options: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Cleanup {
    pub children: Vec<Child>,
    pub verdict: Verdict,
    pub status: Option<String>,
    pub requeue_after_seconds: Option<u32>,
    pub options: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Review {
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
    pub options: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Mutation {
    pub parent: String,
    pub warnings: Vec<String>,
    pub options: Option<String>,
}

/// Refuses any option but the known ones: ignoring what a newer plugin asks for isn't safe.
pub(crate) fn read_options<T: DeserializeOwned>(options: Option<&str>, known: &[&str]) -> Result<T, String> {
    let options: Map<String, Value> =
        serde_json::from_str(options.unwrap_or("{}")).map_err(|_| "its options aren't a JSON object")?;
    match options.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(format!("it sets the option `{key}`, which this host doesn't know; upgrade the host")),
        None => json::read(&options.into()).map_err(|fault| fault.to_string()),
    }
}

/// For a part of the contract that has no options.
pub(crate) fn check_options(options: Option<&str>) -> Result<(), String> {
    options.map_or(Ok(()), |_| read_options::<IgnoredAny>(options, &[]).map(drop))
}
