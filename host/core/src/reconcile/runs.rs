//! Jobs run once for each content. How each one ended is kept in the parent's status, so it needn't exist any more.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Effects, Reconcile, Stop};
use crate::{
    digest::Digest,
    guest::output::{Child, Output},
    json::{self, text},
    k8s::{
        conditions::{self, Health, Verdict},
        kind::{Address, Kind, Name},
        names,
        object::{Live, Object},
    },
    problem::truncate,
    revision::id::RevisionId,
};

const TTL: &str = "/spec/ttlSecondsAfterFinished";
/// The fields that say how a Job is run, and not what it does.
const HANDLING: [&str; 7] = [
    "activeDeadlineSeconds",
    "backoffLimit",
    "maxFailedIndexes",
    "parallelism",
    "podReplacementPolicy",
    "suspend",
    "ttlSecondsAfterFinished",
];

/// By the Job's namespace and name.
pub type Runs = BTreeMap<String, Run>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub key: String,
    uid: String,
    /// A digest of what it does.
    content: String,
    /// The gist of its status, once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<Value>,
    /// The parent's [`names::RETRY`] while it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry: Option<String>,
    /// The UID of a Job that has its name, and other content from a revision that was taken back.
    #[serde(skip_serializing_if = "Option::is_none")]
    usurper: Option<String>,
    /// Its end isn't in the stored status yet.
    #[serde(skip)]
    is_news: bool,
}

impl Run {
    fn has_failed(&self) -> bool {
        self.end.as_ref().is_some_and(|end| conditions::is_true(end, "Failed"))
    }

    fn observe(&mut self, job: &Object) {
        if self.uid == job.uid && self.end.is_none() {
            self.end = end_of(&job.part("status"));
            self.is_news = self.end.is_some();
        }
    }
}

/// The gist of a Job's status, if that says how it ended.
pub fn end_of(status: &Value) -> Option<Value> {
    let name = ["Complete", "Failed"].into_iter().find(|name| conditions::is_true(status, name))?;
    let said = conditions::find(status, name)?;
    let message = truncate(text(&said["message"]), 512);
    let mut end =
        json!({ "conditions": [{ "type": name, "status": "True", "reason": said["reason"], "message": message }] });
    ["succeeded", "failed", "startTime", "completionTime"].iter().for_each(|field| end[field] = status[field].clone());
    json::drop_nulls(&mut end);
    Some(end)
}

/// Whether replacing the Job would cut work short.
pub(super) fn is_at_work(job: &Object) -> bool {
    let status = job.part("status");
    end_of(&status).is_none() && status["ready"].as_u64().is_some_and(|pods| pods > 0)
}

fn content(job: &Child) -> String {
    let spec = json::members(&job.object["spec"]).filter(|(name, _)| !HANDLING.contains(&name.as_str()));
    let run = job.run().map(|run| (names::RUN.into(), run.into()));
    Digest::of_json(&spec.map(|(name, value)| (name.clone(), value.clone())).chain(run).collect()).short().into()
}

fn jobs(output: &Output) -> impl Iterator<Item = &Child> {
    output.children.iter().filter(|child| child.address.kind.is(&Kind::JOB))
}

fn address(name: &str) -> Address {
    let (namespace, name) = name.split_once('/').unwrap_or_default();
    Address { kind: Kind::JOB, name: Name::new(namespace, name) }
}

impl<E: Effects> Reconcile<'_, E> {
    /// Starts from what is on record, and adds how the Jobs have ended since.
    pub(super) fn recall_runs(&mut self, mut runs: Runs) {
        for (name, run) in &mut runs {
            self.seen_at(&address(name)).iter().chain(&self.history.departed).for_each(|job| run.observe(job));
            if run.end.is_none() {
                run.retry = self.parent.annotation(names::RETRY).map(String::from);
            }
        }
        self.runs = runs;
    }

    fn run_of(&self, job: &Child) -> Option<&Run> {
        self.runs.get(&job.address.name.to_string()).filter(|run| run.content == content(job))
    }

    fn standing_job(&self, address: &Address) -> Option<Arc<Object>> {
        let usurper = self.runs.get(&address.name.to_string()).and_then(|run| run.usurper.as_ref());
        self.seen_at(address).filter(|job| !job.deleting && Some(&job.uid) != usurper)
    }

    /// Whether the child is a Job or a Pod, and the one that has its name was made for other content or another run.
    pub(super) fn has_other_content(&self, child: &Child, live: &Object) -> bool {
        let runs = [Kind::JOB, Kind::POD].iter().any(|kind| kind.is(&child.address.kind));
        if runs && child.run().is_some_and(|run| live.annotation(names::RUN) != Some(run)) {
            return true;
        }
        let run = self.runs.get(&child.address.name.to_string()).filter(|_| child.address.kind.is(&Kind::JOB));
        run.is_some_and(|run| run.uid == live.uid && run.content != content(child))
    }

    pub(super) fn succeeded_runs(&self) -> Runs {
        let succeeded = self.runs.iter().filter(|(_, run)| run.end.is_some() && !run.has_failed());
        succeeded.map(|(name, run)| (name.clone(), Run { usurper: None, ..run.clone() })).collect()
    }

    /// On the way back to a revision, its Jobs count as run: an old migration can't be trusted with a newer schema, and
    /// what comes after it must not wait. The Job that took such a one's name goes when it has ended.
    pub(super) async fn recall_way_back(&mut self, revision: &RevisionId, output: &Output) -> Result<(), Stop> {
        for job in jobs(output) {
            let (name, live) = (job.address.name.to_string(), self.seen_at(&job.address).filter(|live| !live.deleting));
            let earlier = self.crossing.returning_to(revision).and_then(|way| way.runs.get(&name));
            if let Some(earlier) = earlier.filter(|run| run.content == content(job) && self.run_of(job).is_none()) {
                let usurper = live.as_ref().map(|live| live.uid.clone()).filter(|uid| *uid != earlier.uid);
                self.runs.insert(name.clone(), Run { usurper, ..earlier.clone() });
            }
            let Some(run) = self.runs.get_mut(&name).filter(|run| run.usurper.is_some()) else { continue };
            match live.filter(|live| run.usurper.as_ref() == Some(&live.uid) && run.content == content(job)) {
                Some(object) if is_at_work(&object) && self.settings.keeps_order => {}
                Some(object) => {
                    self.delete(&Live { kind: Kind::JOB, object }, "Pruned", "its revision was taken back").await?
                }
                None => run.usurper = None,
            }
        }
        Ok(())
    }

    /// Whether the child is a Job that has ended with this content, and has been tidied away.
    pub(super) fn has_run(&self, child: &Child) -> bool {
        child.address.kind.is(&Kind::JOB)
            && self.run_of(child).is_some_and(|run| run.end.is_some())
            && self.standing_job(&child.address).is_none()
    }

    /// Shows the plugin each Job that has been tidied away, as it ended. With an output, only those that it asks for.
    pub(super) fn add_tidied_jobs(&self, live: &mut Vec<Live>, output: Option<&Output>) {
        for (name, run) in &self.runs {
            let address = address(name);
            let is_outdated = |output: &Output| jobs(output).any(|job| job.address == address && !self.has_run(job));
            let Some(end) = run.end.as_ref().filter(|_| self.standing_job(&address).is_none()) else { continue };
            let metadata = json!({
                "name": address.name.name,
                "namespace": address.name.namespace,
                "uid": run.uid,
                "annotations": { names::KEY: run.key },
                "ownerReferences": [self.parent.owner_reference(self.settings.parent_kind, false)],
            });
            let job =
                Object::parse(&Kind::JOB, &json!({ "metadata": metadata, "spec": {}, "status": end }).to_string());
            if let (false, Ok(job)) = (output.is_some_and(is_outdated), job) {
                live.retain(|live| !live.is_at(&address));
                live.push(Live { kind: Kind::JOB, object: job.into() });
            }
        }
    }

    /// Forgets each failure for which another try has been asked: by the annotation, or by deleting a Job that nothing
    /// else would have deleted.
    pub(super) async fn retry_jobs(&mut self, output: &Output) -> Result<(), Stop> {
        for job in jobs(output) {
            let Some(run) = self.run_of(job).filter(|run| run.has_failed()) else { continue };
            let is_asked = self.parent.annotation(names::RETRY).is_some_and(|now| run.retry.as_deref() != Some(now));
            match self.standing_job(&job.address) {
                Some(object) if is_asked && object.uid == run.uid => {
                    self.delete(&Live { kind: Kind::JOB, object }, "Retrying", "it failed, and is tried again").await?
                }
                None if is_asked || job.object.pointer(TTL).is_none() => {}
                _ => continue,
            }
            self.runs.remove(&job.address.name.to_string());
        }
        Ok(())
    }

    /// The output without the time to live of each Job whose end isn't on record, if it has any such. Kubernetes could
    /// otherwise tidy one away while no host runs. The time counts from the Job's end, whenever it is set.
    pub(super) fn withhold_ttls(&self, output: &Output) -> Option<Output> {
        let is_withheld = |job: &Child| {
            let is_on_record = |live: &Object| {
                self.run_of(job).is_some_and(|run| {
                    run.uid == live.uid && ((run.end.is_some() && !run.is_news) || live.value().pointer(TTL).is_some())
                })
            };
            let is_older = |live: &Object| {
                !self.runs.contains_key(&job.address.name.to_string()) && live.value().pointer(TTL).is_some()
            };
            job.address.kind.is(&Kind::JOB)
                && job.object.pointer(TTL).is_some()
                && !self.seen_at(&job.address).is_some_and(|live| is_on_record(&live) || is_older(&live))
        };
        let mut output = output.children.iter().any(is_withheld).then(|| output.clone())?;
        for job in output.children.iter_mut().filter(|job| is_withheld(job)) {
            json::remove(&mut job.object, TTL);
        }
        Some(output)
    }

    /// Records the Jobs that are as the output has them.
    pub(super) fn note_runs(&mut self, output: &Output) {
        let is_wanted = |name: &str, run: &Run| {
            output.pending.contains_key(&run.key) || jobs(output).any(|job| job.address == address(name))
        };
        let is_leaving = self.is_leaving();
        self.runs.retain(|name, run| is_leaving || is_wanted(name, run));
        for job in jobs(output).filter(|job| !self.waiting.contains(&job.key)) {
            let live = self.standing_job(&job.address);
            let run = self.runs.entry(job.address.name.to_string()).or_default();
            if let Some(live) = live {
                if run.uid != live.uid {
                    let retry = self.parent.annotation(names::RETRY).map(String::from);
                    *run = Run { uid: live.uid.clone(), content: content(job), retry, ..Run::default() };
                } else if self.unreported.contains_key(&job.key) {
                    run.content = content(job);
                }
                run.observe(&live);
                // Once its end is stored, it can be given its time to live.
                self.has_more |= run.is_news && job.object.pointer(TTL).is_some();
            }
            run.key.clone_from(&job.key);
        }
    }

    /// Adds to a verdict how to have a failed Job tried again.
    pub(super) fn add_retry_advice(&self, verdict: &mut Verdict) {
        if verdict.health == Health::Failed && self.runs.values().any(Run::has_failed) {
            let said = verdict.message.trim_end_matches('.');
            verdict.message =
                format!("{said}. To run a failed Job again, give the annotation {} a new value", names::RETRY);
        }
    }
}
