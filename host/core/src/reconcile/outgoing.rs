//! Children that have left the output. Each goes once what takes its place is ready, unless it stands in the way.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Effects, Reconcile, Stop, refusals::failure};
use crate::{
    guest::{assessment::Assessment, output::Output},
    json::{items, text},
    k8s::{
        conditions::{self, Health},
        kind::Kind,
        object::Live,
        part::Part,
        traffic,
    },
    problem::Problem,
};

/// The part of a [`Record`](super::status::Record) that is about such children.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outgoing {
    #[serde(rename = "outgoing", skip_serializing_if = "BTreeSet::is_empty")]
    pub addresses: BTreeSet<String>,
    /// The keys of the children that have been written since the first of them left.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub awaited: BTreeSet<String>,
}

impl Outgoing {
    /// Takes out each outgoing child whose key another has by now.
    pub(super) fn hide_replaced(&self, live: &mut Vec<Live>) {
        if !self.addresses.is_empty() {
            let is_outgoing = |live: &Live| self.addresses.contains(&live.address().to_string());
            let staying: Vec<_> = live.iter().filter(|live| !is_outgoing(live)).cloned().collect();
            live.retain(|live| !is_outgoing(live) || staying.iter().all(|other| other.key() != live.key()));
        }
    }
}

impl<E: Effects> Reconcile<'_, E> {
    /// Deletes the dropped children that have nothing left to wait for, and returns the first failure to.
    pub(super) async fn prune(
        &mut self,
        output: &Output,
        assessment: Option<&Assessment>,
        is_returning: bool,
    ) -> Result<Option<Problem>, Stop> {
        let mut first = None;
        for old in self.dropped.clone() {
            if self.settings.keeps_order && self.must_wait(&old, output, assessment, is_returning) {
                self.waiting.extend(old.key().filter(|key| !output.has_key(key)).map(String::from));
            } else if let Err(stop) = self.delete(&old, "Pruned", "it left the plugin's output").await {
                first.get_or_insert(failure(stop)?);
            } else {
                self.dropped.retain(|other| !other.is_at(&old.address()));
                self.wrote_children = true;
            }
        }
        Ok(first)
    }

    /// The keys that this reconcile has written, added to those on record.
    fn awaited(&self) -> impl Iterator<Item = &String> {
        self.outgoing.awaited.iter().chain(self.unreported.keys())
    }

    pub(super) fn note_outgoing(&mut self, output: &Output) {
        let addresses: BTreeSet<_> = self.dropped.iter().map(|old| old.address().to_string()).collect();
        let awaited = self.awaited().filter(|key| !addresses.is_empty() && output.has_key(key)).cloned().collect();
        // The render was shown one child under a shared key, and from now on it is the other.
        self.wrote_children |= !addresses.is_subset(&self.outgoing.addresses)
            && self.dropped.iter().any(|old| {
                output.children.iter().any(|new| old.key() == Some(&new.key) && self.seen_at(&new.address).is_some())
            });
        self.outgoing = Outgoing { addresses, awaited };
    }

    fn must_wait(&self, old: &Live, output: &Output, assessment: Option<&Assessment>, is_returning: bool) -> bool {
        let (part, mut staying) = (Part::of(&old.kind), self.live());
        staying.retain(|live| output.wants(live));
        let is_ready = |key: &str| {
            let Some(Assessment { verdict, children, .. }) = assessment else { return false };
            let own = children.iter().find(|(judged, _)| judged == key).map(|(_, own)| own);
            !output.pending.contains_key(key) && own.into_iter().chain([verdict]).any(|one| one.health == Health::Ready)
        };
        let is_awaited = |new: &Live, key: &str| {
            let is_new = self.awaited().any(|awaited| awaited == key);
            old.key() == Some(key)
                || (part.feeds_pods() && Part::of(&new.kind) == Part::Workload)
                // What a bad revision added may be why its parent isn't ready.
                || (is_new && (new.kind.is(&old.kind) || !(part.restricts() || is_returning)))
        };
        let is_unready = |new: &&Live| new.key().is_some_and(|key| is_awaited(new, key) && !is_ready(key));
        let unready: Vec<_> = staying.iter().filter(is_unready).collect();
        let blocks =
            |new: &&Live| part == Part::Workload && crowds_out(&old.object.value(), &new.object.value(), &staying);
        !unready.is_empty() && !unready.iter().any(blocks)
    }
}

/// Whether the pods of an old workload hold what a new one's need: a host's port, a volume, or room in a quota.
fn crowds_out(old: &Value, new: &Value, children: &[Live]) -> bool {
    let Some((old_pods, new_pods)) = traffic::pods_of(old).zip(traffic::pods_of(new)) else { return false };
    let refusal = conditions::find(&new["status"], "ReplicaFailure").map_or("", |failure| text(&failure["message"]));
    let has_ended = old["kind"] == "Job" && super::runs::end_of(&old["status"]).is_some();
    let taken = exclusive(old_pods, children);
    !has_ended
        && (refusal.contains("exceeded quota") || exclusive(new_pods, children).iter().any(|one| taken.contains(one)))
}

/// The host ports, and the claims that aren't known to allow several nodes.
fn exclusive<'a>(pods: &'a Value, children: &[Live]) -> Vec<&'a Value> {
    let port = if pods["spec"]["hostNetwork"] == true { "containerPort" } else { "hostPort" };
    let is_shared = |name: &Value| {
        let mut claims = children.iter().filter(|live| live.kind.is(&Kind::CLAIM) && *name == *live.object.name.name);
        claims.any(|claim| {
            items(&claim.object.part("spec")["accessModes"]).iter().any(|mode| text(mode).ends_with("Many"))
        })
    };
    let claims = items(&pods["spec"]["volumes"]).iter().map(|volume| &volume["persistentVolumeClaim"]["claimName"]);
    let ports = traffic::container_ports(pods).map(|declared| &declared[port]);
    ports.chain(claims.filter(|name| !is_shared(name))).filter(|value| !value.is_null()).collect()
}
