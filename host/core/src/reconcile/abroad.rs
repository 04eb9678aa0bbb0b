//! Going beyond the parent's namespace: the grants that rest on labels, and the parent's list of its
//! [far](crate::k8s::far) children.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Effects, LoadedRevision, Reconcile, Stop};
use crate::{
    guest::{grants::Namespaces, needs::Needs, output::Output, program::refused},
    k8s::{
        far,
        kind::{Address, Kind, Name},
        names,
    },
};

impl<E: Effects> Reconcile<'_, E> {
    /// `call` is the one that gave the output.
    pub(super) async fn check_writes(
        &mut self,
        revision: &LoadedRevision,
        call: &str,
        output: &Output,
    ) -> Result<(), Stop> {
        let parent = self.parent.clone();
        let abroad: Vec<_> = output.abroad(revision.program.description.home(&parent.name)).collect();
        for child in abroad {
            if !self.is_granted(&revision.rules.grants.namespaces, &child.address.name.namespace).await? {
                let mut why = child.ungranted();
                self.redactor.scrub(&mut why);
                return Err(refused(call, &why).into());
            }
        }
        Ok(())
    }

    pub(super) async fn check_reads(&mut self, revision: &LoadedRevision, needs: &Needs) -> Result<(), Stop> {
        let parent = self.parent.clone();
        for (key, query) in &needs.objects {
            if query.is_abroad(revision.program.description.home(&parent.name))
                && !self.is_granted(&revision.rules.grants.read_namespaces, &query.namespace).await?
            {
                return Err(refused("needs", &format!("request `{key}`: {}", query.ungranted())).into());
            }
        }
        Ok(())
    }

    async fn is_granted(&mut self, granted: &Namespaces, namespace: &str) -> Result<bool, Stop> {
        if granted.name(namespace) {
            return Ok(true);
        }
        let found = self.consult(&Address { kind: Kind::NAMESPACE, name: Name::cluster(namespace) }, false).await?;
        Ok(found.is_some_and(|namespace| granted.select(&namespace.object)))
    }

    /// Lists each far child before it is made, and until it has gone.
    pub(super) async fn list_far_children(&mut self, output: &Output) -> Result<(), Stop> {
        let (kind, listed) = (self.settings.parent_kind, far::listed(&self.parent));
        let is_far = |address: &&Address| !far::is_near(&self.parent.name, kind, &address.name);
        let unowned = output.children.iter().filter(|child| child.keep.is_unowned()).map(|child| &child.address);
        let mut wanted: BTreeSet<_> = unowned.filter(is_far).map(far::entry).collect();
        if !listed.is_subset(&wanted) {
            // A kind that isn't being watched may have children that can't be seen.
            let (live, watched) = (self.live(), self.effects.sees_every_kind());
            let is_there = |entry: &&String| !watched || live.iter().any(|live| far::entry(&live.address()) == **entry);
            wanted.extend(listed.iter().filter(is_there).cloned());
        }
        if wanted == listed {
            return Ok(());
        }
        // The finalizer may go with the last of them.
        self.has_more |= wanted.is_empty();
        let list = (!wanted.is_empty()).then(|| json!(wanted).to_string());
        self.patch_parent(&json!({ "metadata": { "annotations": { names::FAR_CHILDREN: list } } }), "list its children")
            .await
    }
}
