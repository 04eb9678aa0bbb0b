//! What `assess` returns.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use serde_json::Value;

pub use crate::bindings::operon::plugin::types::{Health, Verdict};
use crate::{Error, bindings::operon::plugin::types as wit, readiness};

impl Verdict {
    pub fn ready(reason: &str, message: impl Into<String>) -> Self {
        Self { health: Health::Ready, reason: reason.into(), message: message.into() }
    }

    pub fn progressing(reason: &str, message: impl Into<String>) -> Self {
        Self { health: Health::Progressing, ..Self::ready(reason, message) }
    }

    /// Waiting won't help.
    pub fn failed(reason: &str, message: impl Into<String>) -> Self {
        Self { health: Health::Failed, ..Self::ready(reason, message) }
    }
}

#[derive(Debug, Clone)]
pub struct Assessment<Status> {
    /// Becomes the parent's Ready condition.
    pub verdict: Verdict,
    pub children: BTreeMap<String, Verdict>,
    /// Nothing runs, so being ready proves nothing about the children: scaled to zero, say.
    pub idle: bool,
    pub status: Status,
    /// Reconciles the parent again after this long, even if nothing changes.
    pub requeue_after: Option<Duration>,
    pub(crate) conditions: Vec<wit::Condition>,
    is_settled: bool,
}

impl<Status> Assessment<Status> {
    pub fn new(verdict: Verdict, status: Status) -> Self {
        let (children, idle, requeue_after, conditions, is_settled) = Default::default();
        Self { verdict, children, idle, status, requeue_after, conditions, is_settled }
    }

    /// Judges each child with [`readiness::of`], and the parent by the worst of them.
    pub fn of_children(children: &BTreeMap<String, Value>) -> Self
    where
        Status: Default,
    {
        Self::of_verdicts(children, children.iter().map(|(key, child)| (key.clone(), readiness::of(child))).collect())
    }

    /// Judges the parent by the worst of these verdicts on its children.
    pub fn of_verdicts(children: &BTreeMap<String, Value>, verdicts: BTreeMap<String, Verdict>) -> Self
    where
        Status: Default,
    {
        let first = |health| verdicts.iter().find(|(_, verdict)| verdict.health == health);
        let verdict = match first(Health::Failed).or_else(|| first(Health::Progressing)) {
            Some((key, worst)) => Verdict { message: format!("{key}: {}", worst.message), ..worst.clone() },
            None => Verdict::ready("ChildrenReady", "Every child is ready"),
        };
        let mut counts = children.values().filter_map(|child| child["spec"]["replicas"].as_i64()).peekable();
        let idle = counts.peek().is_some() && counts.all(|replicas| replicas == 0);
        Self { children: verdicts, idle, ..Self::new(verdict, Status::default()) }
    }

    /// Adds a condition beside Ready. A `status` of `None` is Unknown.
    pub fn with_condition(mut self, name: &str, status: Option<bool>, reason: &str, message: &str) -> Self {
        self.conditions.push(wit::Condition {
            name: name.into(),
            status,
            reason: reason.into(),
            message: message.into(),
        });
        self
    }

    /// With true, says that the next assessment would be the same once this one is in the parent's status. The host
    /// then doesn't make one to find out.
    pub fn settled(self, is_settled: bool) -> Self {
        Self { is_settled, ..self }
    }

    pub(crate) fn into_wit(self) -> Result<wit::Assessment, Error>
    where
        Status: Serialize,
    {
        let status = serde_json::to_string(&self.status)
            .map_err(|error| Error::Retry(format!("the status isn't JSON: {error}")))?;
        Ok(wit::Assessment {
            parent: self.verdict,
            children: self.children.into_iter().map(|(key, verdict)| wit::ChildVerdict { key, verdict }).collect(),
            idle: self.idle,
            conditions: self.conditions,
            status: Some(status),
            requeue_after_seconds: self.requeue_after.map(|delay| delay.as_secs().try_into().unwrap_or(u32::MAX)),
            options: self.is_settled.then(|| r#"{"settled":true}"#.into()),
        })
    }
}
