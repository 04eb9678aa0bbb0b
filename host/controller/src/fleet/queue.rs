//! Which parent to reconcile next. A parent waits at most once, and never runs twice at a time.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use operon_core::k8s::kind::Name;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

/// Of this many turns, one goes to background work even when urgent work waits.
const FAIRNESS: u64 = 8;
const BUSY: usize = 100;

/// Why a parent is queued. When causes meet, the later one here wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A watch saw something.
    Change,
    /// Every parent is being looked at.
    Sweep,
    /// Something that it waited for has come, such as its retry time.
    Due,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Background,
    Urgent,
}

#[derive(Debug, PartialEq)]
pub struct Turn {
    pub name: Name,
    pub cause: Cause,
    pub waited: Duration,
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    entries: HashMap<Name, Entry>,
    /// By [`Priority`]. A name that was promoted stays behind in the lower lane, and is skipped there.
    lanes: [VecDeque<Name>; 2],
    timers: BTreeSet<(Instant, Name)>,
    turns: u64,
}

#[derive(Default)]
struct Entry {
    waiting: Option<(Cause, Priority, Instant)>,
    running: bool,
    due: Option<Instant>,
}

impl Queue {
    pub fn add(&self, name: Name, cause: Cause, priority: Priority) {
        self.state.lock().add(name, cause, priority);
        self.wake.notify_one();
    }

    /// Waits for the next turn. There must be one caller, and each turn must end in [`Queue::finish`].
    pub async fn next(&self) -> Turn {
        loop {
            let next_timer = {
                let mut state = self.state.lock();
                if let Some(turn) = state.take() {
                    return turn;
                }
                state.timers.first().map(|(due, _)| *due)
            };
            match next_timer {
                Some(due) => drop(tokio::time::timeout_at(due, self.wake.notified()).await),
                None => self.wake.notified().await,
            }
        }
    }

    /// Ends a turn. `due` replaces the parent's timer.
    pub fn finish(&self, name: &Name, due: Option<Instant>) {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let Some(entry) = state.entries.get_mut(name) else { return };
        entry.running = false;
        if let Some(old) = std::mem::replace(&mut entry.due, due) {
            state.timers.remove(&(old, name.clone()));
        }
        state.timers.extend(due.map(|due| (due, name.clone())));
        match entry.waiting {
            Some((_, priority, _)) => state.lanes[priority as usize].push_back(name.clone()),
            None if due.is_none() => drop(state.entries.remove(name)),
            None => {}
        }
        self.wake.notify_one();
    }

    /// Whether so many parents wait that what can be put off should be.
    pub fn is_busy(&self) -> bool {
        self.state.lock().lanes.iter().map(VecDeque::len).sum::<usize>() > BUSY
    }

    /// How many parents wait for a worker.
    pub fn depth(&self) -> usize {
        self.state.lock().entries.values().filter(|entry| entry.waiting.is_some()).count()
    }
}

impl State {
    fn add(&mut self, name: Name, cause: Cause, priority: Priority) {
        let entry = self.entries.entry(name.clone()).or_default();
        let before = entry.waiting;
        entry.waiting = Some(
            before.map_or((cause, priority, Instant::now()), |(c, p, since)| (c.max(cause), p.max(priority), since)),
        );
        if !entry.running && before.is_none_or(|(_, earlier, _)| earlier < priority) {
            self.lanes[priority as usize].push_back(name);
        }
    }

    fn take(&mut self) -> Option<Turn> {
        let now = Instant::now();
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            let (_, name) = self.timers.pop_first()?;
            self.entries.entry(name.clone()).or_default().due = None;
            self.add(name, Cause::Due, Priority::Background);
        }
        let first = usize::from(!(self.turns + 1).is_multiple_of(FAIRNESS));
        for lane in [first, 1 - first] {
            while let Some(name) = self.lanes[lane].pop_front() {
                let Some(entry) = self.entries.get_mut(&name).filter(|entry| !entry.running) else { continue };
                let Some((cause, _, since)) = entry.waiting.take() else { continue };
                entry.running = true;
                self.turns += 1;
                return Some(Turn { name, cause, waited: now.saturating_duration_since(since) });
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn add(queue: &Queue, name: &str, priority: Priority) {
        queue.add(Name::cluster(name), Cause::Change, priority);
    }

    fn drain(queue: &Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.next().now_or_never()).map(|turn| turn.name.name).collect()
    }

    #[tokio::test]
    async fn a_parent_waits_once_and_never_runs_twice_at_a_time() {
        let queue = Queue::default();
        (0..3).for_each(|_| add(&queue, "a", Priority::Urgent));
        assert_eq!(drain(&queue), ["a"]);
        (0..3).for_each(|_| add(&queue, "a", Priority::Urgent));
        assert!(drain(&queue).is_empty());
        queue.finish(&Name::cluster("a"), None);
        assert_eq!(drain(&queue), ["a"]);
    }

    #[tokio::test]
    async fn urgent_work_goes_first_without_starving_the_rest() {
        let queue = Queue::default();
        ["slow", "promoted"].iter().for_each(|name| add(&queue, name, Priority::Background));
        "promoted 2 3 4 5 6 7 8".split(' ').for_each(|name| add(&queue, name, Priority::Urgent));
        assert_eq!(drain(&queue).join(" "), "promoted 2 3 4 5 6 7 slow 8");
    }

    #[tokio::test(start_paused = true)]
    async fn the_latest_timer_replaces_the_one_before() {
        let (queue, name, start) = (Queue::default(), Name::cluster("a"), Instant::now());
        for seconds in [5, 60] {
            add(&queue, "a", Priority::Urgent);
            queue.next().await;
            queue.finish(&name, Some(start + Duration::from_secs(seconds)));
        }
        assert_eq!(queue.next().await.cause, Cause::Due);
        assert_eq!(start.elapsed().as_secs(), 60);
    }
}
