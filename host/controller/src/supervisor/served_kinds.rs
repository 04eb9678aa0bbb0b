//! Keeps up with which of a plugin's kinds the cluster serves. No plugin may watch CRDs, so it has to ask.

use std::time::{Duration, Instant};

use operon_client::{api::Api, discovery::Discovery};
use operon_core::{guest::description::Reach, k8s::kind::Kind};

/// How often it asks while a kind is lacking, or its watch finds none.
const WHILE_LACKING: Duration = Duration::from_secs(3);
/// How often otherwise, which is how an upgrade of the cluster is noticed.
const AT_REST: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct ServedKinds {
    pub known: Discovery,
    asked: Option<Instant>,
    /// When all were last asked about.
    asked_all: Option<Instant>,
}

impl ServedKinds {
    /// `doubted` are the kinds whose watches are told that there is no such thing.
    pub async fn refresh(&mut self, api: &Api, reach: &Reach, doubted: &[Kind]) {
        let is_older = |time: Option<Instant>, age| time.is_none_or(|time| time.elapsed() > age);
        let (is_all_due, is_due) = (is_older(self.asked_all, AT_REST), is_older(self.asked, WHILE_LACKING));
        let is_wanted = |kind: &&Kind| {
            is_all_due || !self.known.knows(kind) || (is_due && (self.known.lacks(kind) || doubted.contains(kind)))
        };
        let kinds: Vec<_> = reach.kinds().filter(is_wanted).collect();
        let lists_all = reach.discovers && (is_all_due || !self.known.knows_all());
        if kinds.is_empty() && !is_all_due && !lists_all {
            return;
        }
        self.asked = Some(Instant::now());
        match self.known.ask(api, kinds.into_iter(), lists_all).await {
            Ok(()) if is_all_due => self.asked_all = self.asked,
            Ok(()) => {}
            Err(error) => tracing::debug!("can't look up the cluster's kinds: {error}"),
        }
    }
}
