//! Which parent is on which revision: the part of a rollout's state that is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::revision::id::{ParentTag, RevisionId, SpecDigest};

/// A parent that it doesn't list is on the serving revision.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// The serving revision lists the parents that are on their way back to it.
    pub assigned: BTreeMap<RevisionId, BTreeMap<ParentTag, Role>>,
    pub rollout: Option<Rollout>,
}

/// What a moved parent's health says about its revision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Role {
    /// It was Ready with this spec before the move, so it proves the revision or fails it.
    Witness(SpecDigest),
    /// Nothing.
    Bystander,
}

impl From<String> for Role {
    fn from(stored: String) -> Self {
        if stored.is_empty() { Self::Bystander } else { Self::Witness(SpecDigest(stored)) }
    }
}

impl From<Role> for String {
    fn from(role: Role) -> Self {
        match role {
            Role::Witness(SpecDigest(digest)) => digest,
            Role::Bystander => Self::new(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollout {
    pub target: RevisionId,
    /// These two are in each approval's token, so that it is good only once.
    pub attempt: u32,
    pub round: u32,
    /// A digest of the steps and the order that `group` and `step` count in.
    pub plan: String,
    /// The group at work, once its approval, if it needs one, has been given.
    pub group: Option<usize>,
    pub step: usize,
    /// A witness has been moved since the last bake.
    pub unbaked: bool,
    /// The failure that the rollout has paused at.
    pub halted: Option<String>,
}

impl Placement {
    pub fn revision_of<'a>(&'a self, parent: &ParentTag, serving: &'a RevisionId) -> &'a RevisionId {
        self.entry(parent).map_or(serving, |(revision, _)| revision)
    }

    pub fn entry(&self, parent: &ParentTag) -> Option<(&RevisionId, &Role)> {
        self.assigned.iter().find_map(|(revision, parents)| Some((revision, parents.get(parent)?)))
    }

    /// How many parents are listed under a revision.
    pub fn count(&self, revision: &RevisionId) -> usize {
        self.assigned.get(revision).map_or(0, BTreeMap::len)
    }

    pub fn assign(&mut self, parent: &ParentTag, revision: &RevisionId, role: Role) {
        self.forget(parent);
        self.assigned.entry(revision.clone()).or_default().insert(parent.clone(), role);
    }

    pub fn forget(&mut self, parent: &ParentTag) {
        self.assigned.values_mut().for_each(|parents| drop(parents.remove(parent)));
    }

    /// Lists everyone under the revision that they are on, so that the serving one can change without moving them.
    pub fn pin(&mut self, serving: &RevisionId, parents: &[(ParentTag, Role)]) {
        for (parent, role) in parents {
            if self.entry(parent).is_none() {
                self.assign(parent, serving, role.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_role_is_stored_as_a_witnesss_digest_or_as_empty_text() {
        let stored = json!({ "assigned": { "rev": { "a": "1f2e3d", "b": "" } }, "rollout": null });
        let placement: Placement = serde_json::from_value(stored.clone()).unwrap();
        let roles: Vec<_> = placement.assigned[&"rev".into()].values().cloned().collect();
        assert_eq!(roles, [Role::Witness(SpecDigest("1f2e3d".into())), Role::Bystander]);
        assert_eq!(json!(placement), stored);
    }
}
