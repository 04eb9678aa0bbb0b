//! What `render` and `assess` are given.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Error, Plugin, bindings::operon::plugin::types as wit};

pub struct Input<P: Plugin> {
    /// The name of the Plugin object, which need not be the one in the description.
    pub plugin: String,
    pub metadata: Metadata,
    pub spec: P::Spec,
    /// The parent's status as it was last written, or null.
    pub status: Value,
    pub config: P::Config,
    /// The children that exist, by the key that they were rendered with.
    pub children: BTreeMap<String, Value>,
}

/// The parent's metadata.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Metadata {
    pub name: String,
    /// Empty for a cluster-scoped parent.
    pub namespace: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

impl<P: Plugin> Input<P> {
    /// Reads a parent and a config as the component does. This is how a native test makes its input.
    pub fn parse(plugin: &str, parent: &str, config: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Parent<Spec> {
            metadata: Metadata,
            spec: Spec,
            #[serde(default)]
            status: Value,
        }
        let Parent { metadata, spec, status } = parse(parent)?;
        Ok(Self { plugin: plugin.into(), metadata, spec, status, config: parse(config)?, children: BTreeMap::new() })
    }

    /// The value of the label `app.kubernetes.io/managed-by`, which the host puts on every child.
    pub fn manager(&self) -> String {
        format!("{}-operator", self.plugin)
    }

    pub(crate) fn from_wit(input: wit::Input) -> Result<Self, Error> {
        let context: Value = parse(&input.context)?;
        let mut parsed = Self::parse(context["plugin"].as_str().unwrap_or_default(), &input.parent, &input.config)?;
        for child in input.children {
            parsed.children.insert(child.key, parse(&child.object)?);
        }
        Ok(parsed)
    }
}

/// Errors name the field, and not a position in JSON that the user never saw.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    // Tracking the path costs an allocation for each key, so only a failure pays for it.
    serde_json::from_str(text).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text)).map_err(|error| {
            let message = error.inner().to_string();
            let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
            match error.path().iter().next() {
                Some(_) => Error::Invalid(format!("{}: {message}", error.path())),
                None => Error::Invalid(message.into()),
            }
        })
    })
}
