//! Makes an [attachment](operon_core::guest::attachment) for each subject, and deletes it when it is done with.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use operon_client::{api, cache::Ticket};
use operon_core::{
    guest::{
        attachment::{self, Attach},
        rules::Rules,
    },
    k8s::{far, keep::Keep, kind::Name, names, object::Object, rejection::Meaning},
    reconcile::{self, LoadedRevision, status::Record},
};

use super::Fleet;

/// How soon a name is looked at again while it has to wait.
const LISTING_POLL: Duration = Duration::from_secs(1);
const RESTORE_POLL: Duration = Duration::from_secs(30);

impl Fleet {
    /// The names under which there should be an attachment, or under which children may be left of one.
    pub(super) fn attachment_names(&self) -> Vec<Name> {
        let (assignments, kind) = (self.assignments(), &self.parents.kind);
        if !kind.is_attachment() {
            return Vec::new();
        }
        let subjects = assignments.attracting.iter().flat_map(|attach| self.selected.subjects(attach));
        let children = self.child_watches().into_iter().flat_map(|watch| watch.all());
        let unowned = children.filter(|child| child.controller.is_none()).filter_map(|child| child.parent_name(kind));
        subjects.map(|subject| attachment::name_for(&subject.name)).chain(unowned).collect()
    }

    /// The subject under this name that is to have an attachment, if there is one.
    fn attracted(&self, name: &Name) -> Option<(Attach, Arc<Object>)> {
        let rules = Rules::new(&self.plugin, &self.shared.accounts.namespace);
        self.assignments().attracting.iter().find_map(|attach| {
            let subject = self.selected.subject(attach, name).filter(|subject| attach.selects(subject, &rules));
            Some((attach.clone(), subject?))
        })
    }

    /// The turn of a name that has no attachment. Returns how soon it needs another.
    pub(super) async fn attach(&self, name: &Name) -> api::Result<Option<Duration>> {
        if !self.watches().iter().all(|watch| watch.is_synced() || watch.trouble().is_some())
            || !self.parents.is_synced()
        {
            return Ok(Some(LISTING_POLL));
        }
        // A new subject of the same name starts afresh, as it does with the children that were owned.
        let wait = self.sweep_after(name).await?;
        let Some((attach, subject)) = self.attracted(name) else { return Ok(wait) };
        let (kind, ticket) = (&self.parents.kind, Ticket::now());
        match self.api.create(kind, &attach.attachment(kind, &subject)).await {
            Ok(stored) => {
                // The watch reports nothing that the cache has already.
                self.parents.note(ticket, &stored.into());
                Ok(Some(Duration::ZERO))
            }
            Err(error) if error.meaning() == Meaning::Stale || error.is_namespace_terminating() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Deletes the far children of an attachment that has gone. It had no finalizer to wait for them.
    async fn sweep_after(&self, name: &Name) -> api::Result<Option<Duration>> {
        let (kind, mut wait) = (&self.parents.kind, None);
        for watch in self.child_watches() {
            for child in watch.owned_by(&names::parent(kind, name)) {
                if !Keep::of(&child).goes_with_release() || child.deleting || far::is_near(name, kind, &child.name) {
                    continue;
                }
                if reconcile::may_await_parent(&child, self.api.manager(), Timestamp::now()) {
                    wait = Some(RESTORE_POLL);
                } else if self.api.get(kind, name).await?.is_none() {
                    self.api.delete(&watch.kind, &child).await?;
                    tracing::info!("Deleted {}: its parent has gone", child.address(&watch.kind));
                }
            }
        }
        Ok(wait)
    }

    /// Deletes an attachment that has no children, unless a revision that is coming or going selects its subject.
    pub(super) async fn detach(&self, parent: &Object) -> api::Result<()> {
        if self.attracted(&parent.name).is_some() { Ok(()) } else { self.api.delete(&self.parents.kind, parent).await }
    }

    /// The subjects that only the target selects have to be parents before it is rolled out, or it would pass them by.
    pub fn awaits_newcomers(&self) -> bool {
        let assignments = self.assignments();
        // A newcomer starts on the serving revision, whose replacement mustn't wait for it to load.
        let loaded = assignments.default.as_ref().and_then(|serving| assignments.loaded.get(serving));
        let ([serving, target], Some(LoadedRevision { rules, .. })) =
            (&assignments.attracting[..], loaded.map(AsRef::as_ref))
        else {
            return false;
        };
        self.selected.subjects(target).iter().any(|subject| {
            let name = attachment::name_for(&subject.name);
            let is_served = |parent: Arc<Object>| {
                parent.is_paused() || parent.deleting || Record::of(&parent.part("status")).revision.is_some()
            };
            !serving.selects(subject, rules)
                && target.selects(subject, rules)
                && !self.parents.get(&name).is_some_and(is_served)
                && !self.complaints.concern(&name)
        })
    }
}
