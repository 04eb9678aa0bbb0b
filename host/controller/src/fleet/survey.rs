//! Runs a candidate against a fleet's caches. Nothing is written.

use std::sync::Arc;

use operon_core::{
    diff::{Candidate, Preview},
    kind::Kind,
    names,
    object::Object,
    output::Rules,
    plan::Live,
    problem::Problem,
    program::Program,
};

use super::{Fleet, Roster};
use crate::{related, watch::Watch};

/// A batch holds one of the plugin's turns in the sandbox, so it is small.
const BATCH: usize = 32;

/// What these watches hold of a parent's children, and of objects that nothing controls and that name it.
pub fn children_of(watches: &[Arc<Watch>], parent: &Object, kind: &Kind) -> Vec<Live> {
    let (families, mut children) = ([&parent.uid, &names::parent(kind, &parent.name)], Vec::new());
    for watch in watches {
        // An owner reference that crosses namespaces is void, and anyone could write one.
        let found = families.iter().flat_map(|family| watch.owned_by(family));
        let near = found.filter(|object| !kind.namespaced || object.name.namespace == parent.name.namespace);
        children.extend(near.map(|object| Live { kind: watch.kind.clone(), object }));
    }
    children
}

impl Fleet {
    /// The synced watches, and of a kind that is watched in two versions the one that `program` writes.
    pub fn watches_for(&self, program: Option<&Program>) -> Vec<Arc<Watch>> {
        let written = || program.into_iter().flat_map(|program| &program.description.writes).map(|child| &child.kind);
        let mut watches = self.child_watches();
        let all = watches.clone();
        let is_superseded = |watch: &Watch| {
            written()
                .any(|kind| *kind != watch.kind && kind.is(&watch.kind) && all.iter().any(|other| other.kind == *kind))
        };
        watches.retain(|watch| watch.is_synced() && !is_superseded(watch));
        watches
    }

    /// Compares each parent's own revision with the candidate. One that is on the candidate already is compared from
    /// the last good revision.
    pub async fn survey(
        &self,
        parents: &[Arc<Object>],
        id: &str,
        program: &Arc<Program>,
        rules: &Rules,
        mut take: impl FnMut(Preview),
    ) -> Result<(), Problem> {
        for batch in parents.chunks(BATCH) {
            let (roster, watches): (Arc<Roster>, _) = (self.roster(), self.watches_for(Some(program)));
            let (batch, id, program, rules) = (batch.to_vec(), id.to_owned(), program.clone(), rules.clone());
            let lookup = related::blocking_lookup(self.api.clone());
            let preview = move |parent: &Arc<Object>| {
                let from = Some(roster.revision_of(&parent.name)).filter(|from| *from != id).unwrap_or(&roster.default);
                let current = roster.loaded.get(from).map(|serving| &*serving.program);
                Preview::of(
                    parent,
                    &children_of(&watches, parent, &program.description.crd.kind),
                    current,
                    Candidate { program: &program, rules: &rules, lookup: &lookup },
                )
            };
            let _turn = self.calls.acquire().await;
            let previews = self.host.in_sandbox(move || batch.iter().map(preview).collect::<Result<Vec<_>, _>>());
            previews.await?.into_iter().for_each(&mut take);
        }
        Ok(())
    }
}
