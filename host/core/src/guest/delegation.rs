//! The rights that a plugin hands on, through the roles and bindings among its children.
//!
//! The API server lets an account hand on any right that it holds, and a plugin holds those that it needs for its own
//! work too. So the host holds each role and binding to the declared ones.

use serde::{Deserialize, Serialize};

use crate::{
    guest::output::{Child, Output},
    json::{self, text},
    k8s::{
        kind::{Address, Kind, Name},
        names,
    },
};

const RBAC: &str = "rbac.authorization.k8s.io";
/// More combinations than this in one rule aren't gone through.
const MAX_RIGHTS: usize = 10_000;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Delegation {
    /// What its own roles may contain.
    pub rules: Vec<PolicyRule>,
    /// The names of others' roles that it may bind.
    pub roles: Vec<String>,
    pub cluster_roles: Vec<String>,
}

/// As in a Role.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct PolicyRule {
    pub verbs: Vec<String>,
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs")]
    pub urls: Vec<String>,
}

/// What a rule gives its verbs on.
#[derive(Debug, Clone, Copy)]
pub enum Scope<'a> {
    Resource { group: &'a str, resource: &'a str, name: Option<&'a str> },
    Url(&'a str),
}

impl PolicyRule {
    pub fn scopes(&self) -> impl Iterator<Item = Scope<'_>> {
        let names = move || {
            self.resource_names
                .iter()
                .map(|name| Some(name.as_str()))
                .chain(self.resource_names.is_empty().then_some(None))
        };
        let in_group = move |group| {
            self.resources
                .iter()
                .flat_map(move |resource| names().map(move |name| Scope::Resource { group, resource, name }))
        };
        self.api_groups.iter().map(String::as_str).flat_map(in_group).chain(self.urls.iter().map(|url| Scope::Url(url)))
    }

    fn is_too_large(&self) -> bool {
        self.scopes().nth(MAX_RIGHTS / self.verbs.len().max(1)).is_some()
    }

    /// As Kubernetes decides whether one rule covers another.
    fn allows(&self, verb: &str, scope: Scope) -> bool {
        let has = |list: &[String], wanted: &str| list.iter().any(|one| one == wanted || one == "*");
        has(&self.verbs, verb)
            && match scope {
                Scope::Url(url) => {
                    self.urls.iter().any(|one| one.strip_suffix('*').map_or(one == url, |start| url.starts_with(start)))
                }
                Scope::Resource { group, resource, name } => {
                    let is_part =
                        resource.split_once('/').is_some_and(|(_, part)| has(&self.resources, &format!("*/{part}")));
                    has(&self.api_groups, group)
                        && (has(&self.resources, resource) || is_part)
                        && (self.resource_names.is_empty()
                            || self.resource_names.iter().any(|one| Some(&**one) == name))
                }
            }
    }
}

impl Delegation {
    pub fn check(&self) -> Result<(), String> {
        if let Some(name) = self
            .roles
            .iter()
            .chain(&self.cluster_roles)
            .find(|name| name.contains('*') || !names::is_path_segment(name))
        {
            return Err(format!("delegates names the role `{name}`. Each role to bind needs its own, whole name"));
        }
        for (at, rule) in self.rules.iter().enumerate() {
            let is_on_resources = !rule.api_groups.is_empty() && !rule.resources.is_empty();
            if rule.verbs.is_empty() || is_on_resources != rule.urls.is_empty() || rule.is_too_large() {
                return Err(format!(
                    "delegates.rules[{at}] needs verbs, and either apiGroups and resources or nonResourceURLs, in at \
                     most {MAX_RIGHTS} combinations"
                ));
            }
            let name = rule.resource_names.first().map(String::as_str);
            let on_roles = ["roles", "clusterroles"].map(|resource| Scope::Resource { group: RBAC, resource, name });
            if let Some(verb) =
                ["escalate", "bind"].iter().find(|verb| on_roles.iter().any(|roles| rule.allows(verb, *roles)))
            {
                return Err(format!(
                    "delegates.rules[{at}] includes `{verb}` on roles, which leads to any right. List the verbs, and \
                     name the roles to bind under delegates.roles or delegates.clusterRoles"
                ));
            }
        }
        Ok(())
    }

    /// Says what the child hands on beyond this, if it is a role or a binding that does.
    pub fn excess(&self, child: &Child, output: &Output) -> Option<String> {
        if let Some(role) = bound_role(child) {
            let named = if role.kind.namespaced { &self.roles } else { &self.cluster_roles };
            let is_own = output.children.iter().any(|sibling| sibling.address.is(&role));
            return (!is_own && !named.contains(&role.name.name))
                .then(|| format!("the {} {}", role.kind.name, role.name.name));
        }
        if ![Kind::ROLE, Kind::CLUSTER_ROLE].iter().any(|role| role.is(&child.address.kind)) {
            return None;
        }
        if child.object.get("aggregationRule").is_some() {
            return Some("whatever its aggregationRule gathers".into());
        }
        json::items(&child.object["rules"]).iter().find_map(|rule| {
            let Some(rule) = json::read::<PolicyRule>(rule).ok().filter(|rule| !rule.is_too_large()) else {
                return Some("a rule that is malformed or too large".into());
            };
            let mut rights = rule.scopes().flat_map(|scope| rule.verbs.iter().map(move |verb| (verb, scope)));
            let (verb, scope) = rights.find(|(verb, scope)| !self.rules.iter().any(|own| own.allows(verb, *scope)))?;
            Some(match scope {
                Scope::Url(url) => format!("`{verb}` on {url}"),
                Scope::Resource { group: "", resource, .. } => format!("`{verb}` on {resource}"),
                Scope::Resource { group, resource, .. } => format!("`{verb}` on {resource} of {group}"),
            })
        })
    }
}

/// The role that the child refers to, if it is a binding.
pub fn bound_role(child: &Child) -> Option<Address> {
    let (Address { kind, name }, role) = (&child.address, &child.object["roleRef"]);
    (kind.is(&Kind::ROLE_BINDING) || kind.is(&Kind::CLUSTER_ROLE_BINDING)).then(|| match text(&role["kind"]) {
        "Role" => Address { kind: Kind::ROLE, name: Name::new(&name.namespace, text(&role["name"])) },
        _ => Address { kind: Kind::CLUSTER_ROLE, name: Name::cluster(text(&role["name"])) },
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{fixtures, guest::description::Description};

    fn rule(groups: &str, resources: &str, verbs: &str, names: &str) -> Value {
        let list = |words: &str| Vec::from_iter(words.split(' ').filter(|word| !word.is_empty()).map(String::from));
        json!({ "apiGroups": [groups], "resources": list(resources), "verbs": list(verbs), "resourceNames": list(names) })
    }

    fn excess(objects: &[Value]) -> Option<String> {
        let rules = [rule("", "pods */status", "get list", ""), rule("apps", "*", "*", "web")];
        let declared: Delegation = json::read(&json!({ "rules": rules, "clusterRoles": ["view"] })).unwrap();
        let plugin = Description::check(fixtures::raw_description(true, &[Kind::ROLE, Kind::ROLE_BINDING])).unwrap();
        let output =
            Output::check(fixtures::raw_output(objects), &fixtures::parent("shop").name, &plugin, &fixtures::rules())
                .unwrap();
        output.children.iter().find_map(|child| declared.excess(child, &output))
    }

    fn role(rule: Value) -> Value {
        json!({ "apiVersion": Kind::ROLE.api_version, "kind": "Role", "metadata": { "name": "own" }, "rules": [rule] })
    }

    #[test]
    fn a_role_holds_only_what_is_declared() {
        for within in [rule("", "pods nodes/status", "get", "a"), rule("apps", "deployments *", "patch *", "web")] {
            assert_eq!(excess(&[role(within)]), None);
        }
        for (beyond, named) in [
            (rule("", "pods secrets", "get", ""), "`get` on secrets"),
            (rule("", "pods/exec", "get", ""), "`get` on pods/exec"),
            (rule("", "pods", "*", ""), "`*` on pods"),
            (rule("*", "pods", "get", ""), "`get` on pods of *"),
            (rule("apps", "deployments", "get", ""), "`get` on deployments of apps"),
            (rule("apps", "deployments", "get", "web db"), "`get` on deployments of apps"),
            (json!({ "nonResourceURLs": ["/metrics"], "verbs": ["get"] }), "`get` on /metrics"),
            (json!({ "verbs": "get" }), "a rule that is malformed or too large"),
        ] {
            assert_eq!(excess(&[role(beyond)]).as_deref(), Some(named));
        }
    }

    #[test]
    fn a_binding_refers_to_a_sibling_or_to_a_named_role() {
        let binding = |kind: &str, name: &str| {
            let (metadata, role) = (json!({ "name": "b" }), json!({ "kind": kind, "name": name }));
            json!({ "apiVersion": Kind::ROLE.api_version, "kind": "RoleBinding", "metadata": metadata, "roleRef": role })
        };
        let beside_own = |kind, name| excess(&[role(rule("", "pods", "get", "")), binding(kind, name)]);
        assert_eq!((beside_own("Role", "own"), beside_own("ClusterRole", "view")), (None, None));
        assert_eq!(beside_own("Role", "view").unwrap(), "the Role view");
        assert_eq!(beside_own("ClusterRole", "own").unwrap(), "the ClusterRole own");
    }

    #[test]
    fn nothing_that_leads_to_any_right_can_be_declared() {
        let check = |rule: Value| json::read::<Delegation>(&json!({ "rules": [rule] })).unwrap().check();
        for rule in
            [rule("*", "*", "*", ""), rule(RBAC, "roles", "escalate", "a"), rule(RBAC, "clusterroles", "bind", "")]
        {
            assert!(check(rule).unwrap_err().contains("leads to any right"));
        }
        assert!(check(rule("", "", "get", "")).unwrap_err().contains("needs verbs"));
        assert_eq!(check(rule("*", "*", "get list", "")), Ok(()));
    }
}
