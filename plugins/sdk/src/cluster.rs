//! What the host says about the cluster.

use serde_json::Value;

/// The API server's version, and which of the plugin's kinds it serves. By default neither is known.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cluster {
    version: String,
    kinds: Option<Vec<String>>,
    apis: Option<Vec<String>>,
}

impl Cluster {
    /// Reads the `context` of a call. An older host's says nothing of the cluster.
    pub fn from_context(context: &Value) -> Self {
        let facts = &context["cluster"];
        let texts = |list: &Vec<Value>| list.iter().filter_map(Value::as_str).map(String::from).collect();
        Self {
            version: facts["version"].as_str().unwrap_or_default().into(),
            kinds: facts["kinds"].as_array().map(texts),
            apis: facts["apis"].as_array().map(texts),
        }
    }

    /// Whether the cluster serves a kind that the plugin writes or reads. If the host doesn't say, every kind counts.
    pub fn serves(&self, api_version: &str, kind: &str) -> bool {
        let is_it = |served: &String| served.rsplit_once('/') == Some((api_version, kind));
        self.kinds.as_ref().is_none_or(|kinds| kinds.iter().any(is_it))
    }

    /// Every version and kind that is served, such as `apps/v1` and `apps/v1/Deployment`. It takes the option
    /// `discovers`, and a cluster.
    pub fn apis(&self) -> Option<&[String]> {
        self.apis.as_deref()
    }

    /// Such as `v1.34.3` or `v1.30.4+k3s1`. Empty if it is unknown.
    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn major(&self) -> Option<u32> {
        self.numbers().map(|(major, _)| major)
    }

    pub fn minor(&self) -> Option<u32> {
        self.numbers().map(|(_, minor)| minor)
    }

    /// False if the version is unknown.
    pub fn is_older_than(&self, major: u32, minor: u32) -> bool {
        self.numbers().is_some_and(|own| own < (major, minor))
    }

    fn numbers(&self) -> Option<(u32, u32)> {
        let (major, rest) = self.version.strip_prefix('v').unwrap_or(&self.version).split_once('.')?;
        let minor = rest.split(|character: char| !character.is_ascii_digit()).next()?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    }
}
