//! What is wrong with single parents, and only the Plugin's admin can mend.

use std::collections::BTreeMap;

use operon_core::{k8s::kind::Name, problem::Problem, revision::id::RevisionId};
use parking_lot::Mutex;

use super::Assignments;

/// By parent, with the revision that it was on.
#[derive(Default)]
pub struct Complaints(Mutex<BTreeMap<Name, (Option<RevisionId>, Problem)>>);

impl Complaints {
    pub fn set(&self, parent: &Name, assignments: &Assignments, problem: Option<Problem>) {
        let mut all = self.0.lock();
        match problem {
            Some(problem) => all.insert(parent.clone(), (assignments.revision_of(parent).cloned(), problem)),
            None => all.remove(parent),
        };
    }

    pub fn concern(&self, parent: &Name) -> bool {
        self.0.lock().contains_key(parent)
    }

    /// The first of those that are about a parent's present revision.
    pub fn summary(&self, assignments: &Assignments) -> Option<Problem> {
        let all = self.0.lock();
        let mut current =
            all.iter().filter(|(parent, (revision, _))| assignments.revision_of(parent) == revision.as_ref());
        let (parent, (_, first)) = current.next()?;
        let others = Some(current.count()).filter(|count| *count > 0).map(|count| format!(" and {count} more"));
        Some(Problem::new(first.reason, format!("For {parent}{}: {first}", others.unwrap_or_default())))
    }
}
