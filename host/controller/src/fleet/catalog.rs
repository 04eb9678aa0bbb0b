//! What the catalog should hold, and what of that may be in the cluster.

use std::collections::{HashMap, HashSet};

use operon_core::{
    guest::entries::{Entries, Owner},
    problem::Problem,
    reconcile::Withdrawal,
};
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Catalog {
    pub(super) book: Mutex<Book>,
    pub(super) changed: Notify,
}

#[derive(Default)]
pub(super) struct Page {
    /// By key; a map would take several times their size. An owner with none has withdrawn them.
    pub(super) entries: Box<[(String, String)]>,
    pub(super) may_be_stored: bool,
}

#[derive(Default)]
pub(super) struct Book {
    /// What the catalog should hold.
    pub(super) pages: HashMap<Owner, Page>,
    /// Until the catalog has been read, it may hold anyone's entries.
    pub(super) is_read: bool,
    /// Parents to wake when their entries have gone.
    pub(super) waiting: HashSet<Owner>,
    /// The versions of the ConfigMaps after the last round, to tell its echo from someone's edit.
    pub(super) versions: HashSet<String>,
    pub(super) problem: Option<Problem>,
}

impl Catalog {
    pub fn publish(&self, owner: Owner, entries: Entries) {
        let (entries, mut book) = (Box::from_iter(entries), self.book.lock());
        let unchanged =
            book.pages.get(&owner).map_or(entries.is_empty() && book.is_read, |known| known.entries == entries);
        if !unchanged {
            book.pages.entry(owner).or_default().entries = entries;
            self.changed.notify_one();
        }
    }

    /// If the owner's entries are yet to leave the cluster, its parent is woken when they have.
    pub fn withdraw(&self, owner: Owner) -> Withdrawal {
        self.publish(owner.clone(), Entries::new());
        let mut book = self.book.lock();
        if !book.may_hold(&owner) {
            return Withdrawal::Gone;
        }
        book.waiting.insert(owner);
        book.problem.clone().map_or(Withdrawal::UnderWay, Withdrawal::Stuck)
    }

    pub fn may_hold_entries_of(&self, plugin: &str) -> bool {
        let book = self.book.lock();
        !book.is_read || book.pages.iter().any(|(owner, page)| page.may_be_stored && owner.plugin == plugin)
    }

    /// Why the last round failed, if it did.
    pub fn problem(&self) -> Option<Problem> {
        self.book.lock().problem.clone()
    }

    /// Has the next round look for entries whose parent or Plugin has gone.
    pub fn review(&self) {
        self.changed.notify_one();
    }
}

impl Book {
    pub(super) fn may_hold(&self, owner: &Owner) -> bool {
        !self.is_read || self.pages.get(owner).is_some_and(|page| page.may_be_stored)
    }
}
