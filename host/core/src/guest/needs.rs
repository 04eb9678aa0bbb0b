//! What `needs` asked for, checked.

use std::fmt;

use serde::Deserialize;
use serde_json::json;

use crate::{
    guest::{contract, description::Description, rules::Rules, secrets::Recipe},
    k8s::{
        kind::{Address, Kind, Name},
        names,
        object::Object,
        selector::Selector,
    },
};

const MAX_OBJECTS: usize = 128;
const MAX_SECRETS: usize = 128;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Needs {
    /// By the plugin's key.
    pub objects: Vec<(String, Query)>,
    pub secrets: Vec<Recipe>,
}

/// Some objects of one kind.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Query {
    pub kind: Kind,
    /// Empty for all, or for a cluster-scoped kind.
    pub namespace: String,
    pub matching: Match,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Match {
    Name(String),
    Labels(Selector),
}

/// Requests as JSON, by which `render` and `finalize` ask for what they couldn't know of beforehand.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Asked {
    objects: Vec<AskedObject>,
    secrets: Vec<AskedSecret>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct AskedObject {
    key: String,
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: Option<String>,
    labels: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct AskedSecret {
    name: String,
    length: u32,
    alphabet: Option<String>,
    keep_after_parent: bool,
    rsa_bits: Option<u32>,
}

impl From<Asked> for contract::Requests {
    fn from(asked: Asked) -> Self {
        let object = |AskedObject { key, api_version, kind, namespace, name, labels }| {
            let selection = name.map_or(contract::Selection::Labels(labels), contract::Selection::Name);
            contract::ObjectRequest { key, api_version, kind, namespace, selection, options: None }
        };
        let secret = |AskedSecret { name, length, alphabet, keep_after_parent, rsa_bits }| {
            let options = Some(json!({ "rsaBits": rsa_bits }).to_string());
            contract::SecretRequest { name, length, alphabet, keep_after_parent, options }
        };
        let objects = asked.objects.into_iter().map(object).collect();
        Self { objects, secrets: asked.secrets.into_iter().map(secret).collect(), options: None }
    }
}

impl Needs {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.secrets.is_empty()
    }

    /// Fails unless there is something new among `more`, so that asking comes to an end.
    pub fn add(&mut self, mut more: Self) -> Result<(), String> {
        more.objects.retain(|(key, _)| self.objects.iter().all(|(earlier, _)| earlier != key));
        more.secrets.retain(|recipe| self.secrets.iter().all(|earlier| earlier.name != recipe.name));
        if more.is_empty() {
            return Err("it asks again for what it has been given".into());
        }
        self.objects.extend(more.objects);
        self.secrets.extend(more.secrets);
        check_counts(self.objects.len(), self.secrets.len())
    }

    pub fn check(raw: contract::Requests, parent: &Name, plugin: &Description, rules: &Rules) -> Result<Self, String> {
        contract::check_options(raw.options.as_deref())?;
        check_counts(raw.objects.len(), raw.secrets.len())?;
        let mut needs = Self::default();
        for request in raw.objects {
            let key = request.key.clone();
            if key.len() > 512 || needs.objects.iter().any(|(earlier, _)| *earlier == key) {
                return Err(format!("the request key `{key}` is used twice, or is longer than 512 bytes"));
            }
            let query =
                Query::check(request, parent, plugin, rules).map_err(|why| format!("request `{key}`: {why}"))?;
            needs.objects.push((key, query));
        }
        for request in raw.secrets {
            let name = request.name.clone();
            let refusal = match () {
                () if !plugin.generates_secrets => {
                    Some("the description doesn't say that the plugin generates secrets")
                }
                () if needs.secrets.iter().any(|earlier| earlier.name == name) => Some("it is asked for twice"),
                () => None,
            };
            let recipe = refusal.map_or_else(|| Recipe::check(request), |why| Err(why.into()));
            needs.secrets.push(recipe.map_err(|why| format!("secret `{name}`: {why}"))?);
        }
        Ok(needs)
    }
}

fn check_counts(objects: usize, secrets: usize) -> Result<(), String> {
    if objects > MAX_OBJECTS || secrets > MAX_SECRETS {
        return Err(format!("it makes more than {MAX_OBJECTS} requests for objects, or {MAX_SECRETS} for secrets"));
    }
    Ok(())
}

impl Query {
    fn check(raw: contract::ObjectRequest, parent: &Name, plugin: &Description, rules: &Rules) -> Result<Self, String> {
        contract::check_options(raw.options.as_deref())?;
        let kind = plugin.reads.iter().find(|kind| kind.api_version == raw.api_version && kind.name == raw.kind);
        let kind =
            kind.ok_or_else(|| format!("the plugin doesn't declare that it reads {} {}", raw.api_version, raw.kind))?;
        let home = plugin.home(parent);
        let namespace = match (kind.namespaced, raw.namespace.filter(|namespace| !namespace.is_empty())) {
            (false, Some(_)) => return Err(format!("a {} has no namespace", kind.name)),
            (false, None) if rules.grants.read_cluster_scoped => String::new(),
            (false, None) => return Err(format!("a {} needs the Plugin's spec.grants.readClusterScoped", kind.name)),
            (true, Some(all)) if all == "*" => return Self::everywhere(kind, raw.selection, rules),
            (true, None) if home.is_empty() => {
                return Err("its parent is cluster-scoped, so it needs a namespace".into());
            }
            (true, named) => named.unwrap_or_else(|| home.into()),
        };
        if namespace == rules.host_namespace {
            return Err(format!("the namespace {namespace} is the host's own"));
        }
        if kind.namespaced && !names::is_dns_label(&namespace) {
            return Err(format!("`{namespace}` can't be the name of a namespace"));
        }
        let matching = match raw.selection {
            contract::Selection::Name(name) if names::is_path_segment(&name) => Match::Name(name),
            contract::Selection::Name(name) => return Err(format!("`{name}` can't be the name of an object")),
            contract::Selection::Labels(labels) => Match::Labels(Selector::parse(&labels)?),
        };
        let query = Self { kind: kind.clone(), namespace, matching };
        let is_refused = query.is_abroad(home) && !rules.grants.read_namespaces.may_cover(&query.namespace);
        if is_refused { Err(query.ungranted()) } else { Ok(query) }
    }

    fn everywhere(kind: &Kind, selection: contract::Selection, rules: &Rules) -> Result<Self, String> {
        match selection {
            contract::Selection::Labels(labels) if rules.grants.read_namespaces.name("*") => Ok(Self {
                kind: kind.clone(),
                namespace: String::new(),
                matching: Match::Labels(Selector::parse(&labels)?),
            }),
            _ => Err(
                "reading in all namespaces needs a label selector, and `*` in the Plugin's spec.grants.readNamespaces"
                    .into(),
            ),
        }
    }

    pub fn named(Address { kind, name }: &Address) -> Self {
        Self { kind: kind.clone(), namespace: name.namespace.clone(), matching: Match::Name(name.name.clone()) }
    }

    /// Whether it needs a grant for its namespace.
    pub fn is_abroad(&self, home: &str) -> bool {
        self.kind.namespaced && self.namespace != home
    }

    /// Why it is refused, if it has no such grant.
    pub fn ungranted(&self) -> String {
        format!(
            "the namespace {} is neither the parent's nor in the Plugin's spec.grants.readNamespaces",
            self.namespace
        )
    }

    /// `object` must be of the query's kind.
    pub fn matches(&self, object: &Object) -> bool {
        (object.name.namespace == self.namespace || self.namespace.is_empty())
            && match &self.matching {
                Match::Name(name) => object.name.name == *name,
                Match::Labels(selector) => selector.matches(&object.part("metadata")["labels"]),
            }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.matching {
            Match::Name(name) => write!(f, "{} {}", self.kind.name, Name::new(&self.namespace, name)),
            Match::Labels(labels) => f.write_str(&labels.among(&self.kind.plural)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    fn read(kind: &Kind, namespace: Option<&str>, rules: &Rules) -> Result<String, String> {
        let reads = vec![Kind::SECRET, Kind::NAMESPACE];
        let plugin =
            Description::check(contract::Description { reads, ..fixtures::raw_description(true, &[]) }).unwrap();
        let request = contract::ObjectRequest {
            key: "k".into(),
            api_version: kind.api_version.to_string(),
            kind: kind.name.to_string(),
            namespace: namespace.map(String::from),
            selection: contract::Selection::Name("n".into()),
            options: None,
        };
        Query::check(request, &Name::new("shop", "w"), &plugin, rules).map(|query| query.namespace)
    }

    #[test]
    fn reads_stay_in_the_parents_namespace_unless_the_plugin_grants_more() {
        let mut rules = fixtures::rules();
        assert_eq!(read(&Kind::SECRET, None, &rules).unwrap(), "shop");
        assert!(read(&Kind::CONFIG_MAP, None, &rules).unwrap_err().contains("doesn't declare"));
        assert!(read(&Kind::SECRET, Some("granted"), &rules).unwrap_err().contains("readNamespaces"));
        assert!(read(&Kind::NAMESPACE, None, &rules).unwrap_err().contains("readClusterScoped"));

        rules.grants.read_namespaces.0 = vec!["shared".into(), rules.host_namespace.clone()];
        rules.grants.read_cluster_scoped = true;
        assert_eq!(read(&Kind::SECRET, Some("shared"), &rules).unwrap(), "shared");
        assert_eq!(read(&Kind::NAMESPACE, None, &rules).unwrap(), "");
        assert!(read(&Kind::SECRET, Some("operon-system"), &rules).unwrap_err().contains("the host's own"));
    }
}
