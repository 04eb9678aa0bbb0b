//! What `describe` said, checked.

use serde_json::Value;

use crate::{contract, crd::Crd, json, kind::Kind, names};

const MAX_KINDS: usize = 64;

#[derive(Debug, Clone)]
pub struct Description {
    pub name: String,
    pub version: String,
    pub crd: Crd,
    pub writes: Vec<ChildKind>,
    pub config_schema: Option<Value>,
}

#[derive(Debug, Clone)]
pub struct ChildKind {
    pub kind: Kind,
    pub restart_paths: Vec<Vec<String>>,
}

impl Description {
    pub fn check(raw: contract::Description) -> Result<Self, String> {
        contract::check_options(raw.options.as_deref())?;
        if !names::is_plugin_name(&raw.name) {
            return Err(format!(
                "its name `{}` must be at most {} lower-case letters, digits or inner dashes",
                raw.name,
                names::MAX_PLUGIN_NAME
            ));
        }
        if raw.version.len() > 64 || raw.version.contains(char::is_control) {
            return Err("its version must be one line of at most 64 bytes".into());
        }
        if !raw.reads.is_empty() {
            return Err("it reads related objects, which this host doesn't fetch".into());
        }
        if raw.writes.len() > MAX_KINDS {
            return Err(format!("it writes more than {MAX_KINDS} kinds"));
        }
        let crd = Crd::check(&raw.crd).map_err(|why| format!("its CRD {why}"))?;
        let mut writes: Vec<ChildKind> = Vec::new();
        for child in raw.writes {
            let label = format!("{} {}", child.kind.api_version, child.kind.name);
            let checked = check_kind(child, &crd.kind).map_err(|why| format!("the child kind `{label}` {why}"))?;
            if writes.iter().any(|earlier| earlier.kind.is(&checked.kind)) {
                return Err(format!("the child kind `{label}` is declared twice"));
            }
            writes.push(checked);
        }
        let config_schema = raw.config_schema.as_deref().map(serde_json::from_str).transpose();
        let config_schema = config_schema.map_err(|error| format!("its config schema isn't JSON: {error}"))?;
        Ok(Self { name: raw.name, version: raw.version, crd, writes, config_schema })
    }

    pub fn child_kinds(&self) -> Vec<Kind> {
        self.writes.iter().map(|child| child.kind.clone()).collect()
    }
}

fn check_kind(child: contract::ChildKind, parent: &Kind) -> Result<ChildKind, String> {
    contract::check_options(child.options.as_deref()).map_err(|why| format!("is refused: {why}"))?;
    if !child.kind.is_well_formed() {
        return Err("needs a plain group, version, name and lower-case plural".into());
    }
    if child.kind.group() == names::GROUP {
        return Err("is the host's own".into());
    }
    if child.kind.is(parent) {
        return Err("is the parent's own kind, which could multiply without end".into());
    }
    if parent.namespaced && !child.kind.namespaced {
        return Err("is cluster-scoped, so a namespaced parent can't own it".into());
    }
    let restart_paths = child.restart_paths.iter().map(|path| json::segments(path)).collect::<Option<_>>();
    let restart_paths = restart_paths.ok_or("has a restart path that isn't a JSON pointer")?;
    Ok(ChildKind { kind: child.kind, restart_paths })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    #[test]
    fn kinds_that_would_reach_too_far_are_refused() {
        for (kind, expected) in [
            (Kind::PLUGIN, "the host's own"),
            (Kind::NAMESPACE, "cluster-scoped"),
            (Kind::CONFIG_MAP, "twice"),
            (Kind::known("example.com/v2", "Widget", "widgets", true), "parent's own kind"),
            (Kind::known("v1", "Pod", "*", true), "plural"),
        ] {
            let error = Description::check(fixtures::raw_description(true, &[Kind::CONFIG_MAP, kind])).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
