//! Runs a candidate against a fleet's caches. Nothing is written.

use std::sync::Arc;

use operon_core::{
    diff::{Candidate, Preview},
    object::Object,
    output::Rules,
    plan::Live,
    program::Program,
};

use super::{Fleet, Roster};
use crate::watch::Watch;

/// A batch holds one of the plugin's turns in the sandbox, so it is small.
const BATCH: usize = 32;

/// The children that these watches hold for a parent.
pub fn children_of(watches: &[Arc<Watch>], parent: &Object) -> Vec<Live> {
    let owned = |watch: &Arc<Watch>| {
        watch
            .owned_by(&parent.uid)
            .into_iter()
            .map(|object| Live { kind: watch.kind.clone(), object })
            .collect::<Vec<_>>()
    };
    // An owner reference that crosses namespaces is void, and anyone could write one.
    let is_near = |live: &Live| parent.name.namespace.is_empty() || live.object.name.namespace == parent.name.namespace;
    watches.iter().flat_map(owned).filter(is_near).collect()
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
    ) {
        for batch in parents.chunks(BATCH) {
            let (roster, watches): (Arc<Roster>, _) = (self.roster(), self.watches_for(Some(program)));
            let (batch, id, program, rules) = (batch.to_vec(), id.to_owned(), program.clone(), rules.clone());
            let preview = move |parent: &Arc<Object>| {
                let from = Some(roster.revision_of(&parent.name)).filter(|from| *from != id).unwrap_or(&roster.default);
                let current = roster.loaded.get(from).map(|serving| &*serving.program);
                Preview::of(
                    parent,
                    &children_of(&watches, parent),
                    current,
                    Candidate { program: &program, rules: &rules },
                )
            };
            let _turn = self.calls.acquire().await;
            self.host
                .in_sandbox(move || batch.iter().map(preview).collect::<Vec<_>>())
                .await
                .into_iter()
                .for_each(&mut take);
        }
    }
}
