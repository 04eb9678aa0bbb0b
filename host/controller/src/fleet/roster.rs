//! Which loaded revision serves each parent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use operon_core::{
    kind::Name,
    output::Rules,
    program::Program,
    rollout::{self, Placement},
};

/// A loaded revision, under the Plugin's current grants and limits.
pub struct Serving {
    pub revision: String,
    pub program: Arc<Program>,
    pub rules: Rules,
}

#[derive(Default)]
pub struct Roster {
    /// The revision of every parent that `placement` doesn't list.
    pub default: String,
    pub placement: Placement,
    /// A parent whose revision isn't here waits, but can still be deleted.
    pub loaded: BTreeMap<String, Arc<Serving>>,
    /// The revisions that have a finalize hook, loaded or not.
    pub finalizing: BTreeSet<String>,
}

impl Roster {
    pub fn revision_of(&self, parent: &Name) -> &str {
        if self.placement.assigned.is_empty() {
            &self.default
        } else {
            self.placement.revision_of(&rollout::tag(parent), &self.default)
        }
    }

    pub fn serving(&self, parent: &Name) -> Option<&Arc<Serving>> {
        self.loaded.get(self.revision_of(parent))
    }
}
