//! Standard conditions, in the form that kstatus and `kubectl wait` read.

use serde_json::{Value, json};

use crate::{
    json::{items, text},
    problem::{Problem, truncate},
    progress::Pending,
};

pub const READY: &str = "Ready";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";
pub const PAUSED: &str = "Paused";
pub const DRIFTED: &str = "Drifted";
/// The types that only the host writes.
pub const OF_THE_HOST: [&str; 5] = [READY, RECONCILING, STALLED, PAUSED, DRIFTED];

const MAX_MESSAGE: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Ready,
    Progressing,
    Failed,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub health: Health,
    pub reason: String,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    pub name: String,
    /// `None` is Unknown.
    pub status: Option<bool>,
    pub reason: String,
    pub message: String,
}

impl From<Pending> for Verdict {
    fn from(Pending { phase, message }: Pending) -> Self {
        Self { health: Health::Progressing, reason: phase.as_str().into(), message }
    }
}

impl Verdict {
    /// What the conditions of a stored status say, if they include Ready.
    pub fn of_status(status: &Value) -> Option<Self> {
        let ready = find(status, READY)?;
        let health = match (is_true(status, READY), is_true(status, STALLED)) {
            (true, _) => Health::Ready,
            (false, false) => Health::Progressing,
            (false, true) => Health::Failed,
        };
        Some(Self { health, reason: text(&ready["reason"]).into(), message: text(&ready["message"]).into() })
    }
}

impl From<Problem> for Verdict {
    fn from(problem: Problem) -> Self {
        let health = if problem.reason.is_transient() { Health::Progressing } else { Health::Failed };
        Self { health, reason: problem.reason.as_str().into(), message: problem.message }
    }
}

impl Condition {
    pub fn new(name: &str, status: bool, reason: &str, message: &str) -> Self {
        Self { name: name.into(), status: Some(status), reason: reason.into(), message: message.into() }
    }

    /// A condition that is present only while something is amiss.
    pub fn raised(name: &str, problem: &Problem) -> Self {
        Self::new(name, true, problem.reason.as_str(), &problem.message)
    }
}

/// Ready, and beside a false one Reconciling or Stalled.
pub fn of_verdict(verdict: &Verdict) -> Vec<Condition> {
    let condition = |name, status| Condition::new(name, status, &verdict.reason, &verdict.message);
    match verdict.health {
        Health::Ready => vec![condition(READY, true)],
        Health::Progressing => vec![condition(READY, false), condition(RECONCILING, true)],
        Health::Failed => vec![condition(READY, false), condition(STALLED, true)],
    }
}

pub fn find<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    items(&status["conditions"]).iter().find(|condition| condition["type"] == name)
}

pub fn is_true(status: &Value, name: &str) -> bool {
    find(status, name).is_some_and(|condition| condition["status"] == "True")
}

/// The conditions of `status` after setting `fresh`. Of the others, those that `keep` accepts stay as they are.
pub fn merge(status: &Value, fresh: &[Condition], keep: impl Fn(&str) -> bool, generation: i64, now: &str) -> Value {
    let written = fresh.iter().map(|condition| {
        let state = condition.status.map_or("Unknown", |status| if status { "True" } else { "False" });
        let since = find(status, &condition.name).filter(|old| old["status"] == state);
        json!({
            "type": condition.name,
            "status": state,
            "reason": condition.reason,
            "message": truncate(&condition.message, MAX_MESSAGE),
            "observedGeneration": generation,
            "lastTransitionTime": since.and_then(|old| old["lastTransitionTime"].as_str()).unwrap_or(now),
        })
    });
    let kept = items(&status["conditions"]).iter().filter(|old| {
        old["type"].as_str().is_some_and(|name| keep(name) && fresh.iter().all(|condition| condition.name != name))
    });
    let mut all: Vec<Value> = written.chain(kept.cloned()).collect();
    // Conditions keep their places, so that another writer's order causes no write.
    let place = |new: &Value| items(&status["conditions"]).iter().position(|old| old["type"] == new["type"]);
    all.sort_by_key(|condition| place(condition).unwrap_or(usize::MAX));
    all.into()
}

/// The schema of `status.conditions`.
pub fn schema() -> Value {
    json!({
        "description": "The latest observations. Ready sums them up.",
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status"],
            "properties": {
                "type": { "type": "string" },
                "status": { "type": "string", "enum": ["True", "False", "Unknown"] },
                "reason": { "type": "string" },
                "message": { "type": "string" },
                "observedGeneration": { "type": "integer", "format": "int64" },
                "lastTransitionTime": { "type": "string", "format": "date-time" },
            },
        },
    })
}
