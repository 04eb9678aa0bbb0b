//! Slows down the writes to a child that never comes to rest.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use super::{Effects, Reconcile, plan::Write};
use crate::{
    backoff::{Backoff, Repairs},
    digest::hash,
    guest::output::Child,
    k8s::object::{Live, Object},
    problem::{Problem, Reason},
};

/// News may be the echo of our own write, by way of another controller. So following it is bounded too.
const STEADY: Backoff = Backoff { first: Duration::from_secs(1), max: Duration::from_secs(1) };

/// A child that is written this many times with no pause is taken to chase its own tail, whatever else changes.
const ENDLESS: u32 = 30;
const PAUSE: Duration = Duration::from_secs(3);

/// The recent writes to one child.
#[derive(Default)]
struct Contest {
    key: String,
    /// Those that followed news, and the others.
    following: Option<Repairs>,
    repairs: Option<Repairs>,
    /// How many there have been since the last pause, and when the latest was.
    streak: Option<(u32, Instant)>,
    /// As in the last one's [`Occasion`].
    sources: u64,
    /// Who changed which field, as far as the last write showed.
    rival: Option<String>,
}

#[derive(Default)]
pub(super) struct Contests {
    /// A hash of the parent's labels and annotations when a child was last written.
    marks: u64,
    all: Vec<Contest>,
}

/// Why a child is written.
pub(super) struct Occasion {
    /// A hash of the versions of the other objects that the plugin has seen.
    sources: u64,
    /// Those have changed since the child's last write, and so has what the plugin renders.
    is_news: bool,
}

impl Contest {
    /// News excuses no write to a child that is contested already, or that overrides another manager.
    fn count(&mut self, is_news: bool, now: Instant, backoff: &Backoff) {
        let streak = self.streak.filter(|(_, last)| now < *last + PAUSE).map_or(0, |(streak, _)| streak);
        self.streak = Some((streak.saturating_add(1), now));
        let is_contested = self.repairs.is_some_and(|repairs| repairs.is_slowed() && !repairs.is_over(now, backoff));
        if is_news && streak < ENDLESS && !is_contested && self.rival.is_none() {
            self.following = Some(Repairs::count(self.following, now, &STEADY));
        } else {
            self.repairs = Some(Repairs::count(self.repairs, now, backoff));
        }
    }
}

impl Contests {
    /// New labels or annotations end every contest: they don't raise the generation, and a plugin may render from them.
    fn notice_marks(&mut self, parent: &Object) {
        let metadata = parent.part("metadata");
        let marks = hash((&metadata["labels"], &metadata["annotations"]));
        if std::mem::replace(&mut self.marks, marks) != marks {
            self.all.clear();
        }
    }

    fn of(&self, key: &str) -> Option<&Contest> {
        self.all.iter().find(|contest| contest.key == key)
    }

    /// The keys of the children whose writes have been slowed down.
    fn slowed(&self) -> impl Iterator<Item = &str> {
        let is_slowed = |contest: &&Contest| contest.following.iter().chain(&contest.repairs).any(Repairs::is_slowed);
        self.all.iter().filter(is_slowed).map(|contest| contest.key.as_str())
    }

    pub fn next_following(&self) -> Option<Instant> {
        self.all.iter().filter_map(|contest| Some(contest.following?.next(&STEADY))).max()
    }

    pub fn count(&mut self, key: &str, occasion: Occasion, rival: Option<String>, backoff: &Backoff) {
        let earlier = self.all.extract_if(.., |contest| contest.key == key).next().unwrap_or_default();
        let mut contest = Contest { key: key.into(), sources: occasion.sources, rival, ..earlier };
        contest.count(occasion.is_news, Instant::now(), backoff);
        // Every parent has one of these lists, so none gets room to spare.
        self.all.reserve_exact(1);
        self.all.push(contest);
    }
}

impl<E: Effects> Reconcile<'_, E> {
    /// Fails if this child has been written so often that the next write must wait.
    pub(super) fn occasion_for(&mut self, child: &Child, write: &Write) -> Result<Occasion, Problem> {
        self.history.contests.notice_marks(&self.parent);
        let (sources, contest) = (self.sources_of(child), self.history.contests.of(&child.key));
        let is_news = !write.is_repair && contest.is_some_and(|contest| contest.sources != sources);
        let next = contest.and_then(|contest| Some(contest.repairs?.next(&self.settings.backoff)));
        let Some(next) = next.filter(|next| *next > Instant::now()) else {
            return Ok(Occasion { sources, is_news });
        };
        let cause = contest
            .and_then(|contest| contest.rival.as_deref())
            .unwrap_or("something removes it or its fields, or the plugin renders it differently each time");
        let message = format!("{} keeps changing, so its repairs have slowed down: {cause}", child.address);
        self.history.again_by(next);
        Err(Problem::new(Reason::FieldContested, message))
    }

    /// What the host itself keeps writing for this parent is left out, or two children could each excuse the other.
    fn sources_of(&self, child: &Child) -> u64 {
        let restless = BTreeSet::from_iter(self.history.contests.slowed().chain([child.key.as_str()]));
        let is_echo = |live: &Live| {
            live.object.uid == self.parent.uid
                || (live.object.belongs_to(&self.parent, self.settings.parent_kind)
                    && live.key().is_some_and(|key| restless.contains(key)))
        };
        let related = self.needed.iter().flat_map(|needed| &needed.related).flat_map(|(_, found)| found);
        let children = self.live();
        let sources = related.chain(&self.tie.subject).chain(&children).filter(|live| !is_echo(live));
        Object::versions(sources.map(|live| &*live.object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The backoff after so many writes that all follow news, each `gap` seconds after the last or as soon as it may.
    fn wait_after(writes: u32, gap: u64, rival: Option<&str>) -> u64 {
        let backoff = Backoff { first: Duration::from_secs(1), max: Duration::from_secs(300) };
        let (mut contest, mut now) = (Contest { rival: rival.map(Into::into), ..Contest::default() }, Instant::now());
        let mut wait = Duration::ZERO;
        for _ in 0..writes {
            now += wait.max(Duration::from_secs(gap));
            contest.count(true, now, &backoff);
            wait = contest.repairs.map_or(Duration::ZERO, |repairs| repairs.next(&backoff).duration_since(now));
        }
        wait.as_secs()
    }

    #[test]
    fn news_is_followed_without_backoff_unless_it_never_pauses_or_there_is_a_rival() {
        assert_eq!([wait_after(1000, 4, None), wait_after(30, 1, None)], [0, 0]);
        assert_eq!([wait_after(35, 1, None), wait_after(40, 1, None), wait_after(60, 1, None)], [1, 32, 300]);
        assert_eq!(wait_after(8, 4, Some("kubectl changed data.key")), 8);
    }
}
