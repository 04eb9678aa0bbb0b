//! How a parent stands, and what its owner can do about that. All of it comes from the parent itself.

use operon_core::{
    k8s::{
        cause::{Cause, Logs},
        conditions::{self, Health, Verdict},
        kind::Kind,
        names,
        object::Object,
    },
    reconcile::{Exemption, Noted, status::Record},
    revision::id::RevisionId,
};
use serde::Serialize;

use crate::tree::Tree;

#[derive(Serialize)]
pub struct Standing {
    /// `ready`, `progressing`, `failed`, `paused` or `deleting`. It has failed if its pods have, too.
    pub health: &'static str,
    /// The cause's, where there is one.
    pub reason: String,
    pub message: String,
    pub revision: Option<RevisionId>,
    /// Why rollouts pass it by, or don't.
    pub rollouts: Option<&'static str>,
}

impl Standing {
    /// Of a Plugin too.
    pub fn of(object: &Object) -> Self {
        let status = object.part("status");
        let Record { revision, cause, exemption, .. } = Record::of(&status);
        let verdict = Verdict::of_status(&status).filter(|_| status["observedGeneration"] == object.generation);
        let (health, reason, message) = match (verdict, cause.map(|noted| noted.cause)) {
            (verdict, _) if object.deleting => {
                let waiting = verdict.filter(|verdict| verdict.health != Health::Ready);
                let (reason, why) = waiting.map_or(("Deleting".into(), String::new()), |one| (one.reason, one.message));
                let finalizers = object.finalizers.join(", ");
                (
                    "deleting",
                    reason,
                    format!("It is being deleted, and waits for the finalizers {finalizers}. {why}").trim_end().into(),
                )
            }
            _ if object.is_paused() => ("paused", "Paused".into(), "It is paused, so nothing is reconciled".into()),
            (None, _) => ("progressing", "NotYetObserved".into(), "Operon hasn't seen the latest change".into()),
            (Some(Verdict { health, reason, message }), cause) => {
                let has_failed = health == Health::Failed || cause.as_ref().is_some_and(Cause::is_failure);
                let health = if health == Health::Ready {
                    "ready"
                } else if has_failed {
                    "failed"
                } else {
                    "progressing"
                };
                (health, cause.map_or(reason, |cause| cause.reason), message)
            }
        };
        let rollouts = match exemption {
            Some(Exemption::Pinned) => Some("pinned"),
            Some(Exemption::HoldIgnored) => Some("hold ignored"),
            None => object.is_set(names::HOLD).then_some("held"),
        };
        Self { health, reason, message, revision, rollouts }
    }
}

/// What else is worth knowing of a parent.
pub fn remarks(parent: &Object) -> Vec<String> {
    let status = parent.part("status");
    let Record { revision, cause, last_failure, exemption, .. } = Record::of(&status);
    let drift = conditions::find(&status, conditions::DRIFTED).and_then(|drift| drift["message"].as_str());
    let exemption = exemption.map(|exemption| match exemption {
        Exemption::Pinned => "The platform team has pinned it to a revision, so their rollouts pass it by.".into(),
        Exemption::HoldIgnored => {
            format!("The platform team allows no holds, so its annotation {} is ignored.", names::HOLD)
        }
    });
    let failure = last_failure.filter(|_| cause.is_none()).map(|Noted { cause, revision: then, time, .. }| {
        let place = if revision.as_ref() == Some(&then) { String::new() } else { format!(", on revision {then}") };
        format!("Its last failure began at {time}{place}. {}: {}", cause.reason, cause.message)
    });
    [drift.map(String::from), exemption, failure].into_iter().flatten().collect()
}

/// The tree has the cause where the host may not look at pods.
pub fn next_step(parent: &Object, kind: &Kind, tree: Option<&Tree>) -> Option<String> {
    let (standing, record) = (Standing::of(parent), Record::of(&parent.part("status")));
    let place = if kind.namespaced { format!(" -n {}", parent.name.namespace) } else { String::new() };
    let advice = match (standing.health, standing.reason.as_str()) {
        ("ready", _) => return None,
        ("paused", _) => {
            format!(
                "To resume it, run: kubectl annotate {} {}{place} {}-",
                kind.resource(),
                parent.name.name,
                names::PAUSED
            )
        }
        ("deleting", _) if !parent.has_finalizer() => {
            "Operon is done with it. Whatever added those finalizers has to remove them.".into()
        }
        (_, "Forbidden") if standing.message.contains("exceeded quota") => {
            remedy(&Cause { reason: "QuotaExceeded".into(), ..Cause::default() }, &place)
        }
        ("progressing", _) if let Some(paused) = tree.and_then(|tree| tree.paused.as_ref()) => {
            format!(
                "Someone has paused its Deployment. Run: kubectl rollout resume deployment {} -n {}",
                paused.name, paused.namespace
            )
        }
        ("deleting", _) => "Wait. If it stays, do what its message says.".into(),
        (_, "NotYetObserved") => {
            "Wait a moment. If this stays, tell the platform team: Operon is down, has been paused, or can't write the status.".into()
        }
        (_, "InvalidSpec" | "ChildRejected" | "ImmutableField") => {
            "Correct the spec, and check the file with `operon diff -f` before you apply it.".into()
        }
        (_, "ChildConflict") => "Delete or rename the object that is in the way, or give this one another name.".into(),
        (
            _,
            "PluginError" | "PluginTrapped" | "InvalidOutput" | "MissingRbac" | "UnknownKind" | "ApiError"
            | "Forbidden",
        ) => "Unless the message names something in your spec or your namespace, send it to the platform team.".into(),
        (health, _) => match record.cause.as_ref().map(|noted| &noted.cause).or(tree.and_then(Tree::cause)) {
            Some(cause) => {
                let is_moving =
                    record.crossing.way_back.is_some_and(|way| way.is_open && Some(way.revision) != record.revision);
                let context = "It has just been moved to a new revision, so the fault may be the platform team's. ";
                format!("{}{}", if is_moving { context } else { "" }, remedy(cause, &place))
            }
            None if health == "failed" => "Do what the message says, or send it to the platform team.".into(),
            None => "Wait. If its pods have trouble, the cause appears here within seconds.".into(),
        },
    };
    Some(advice)
}

fn remedy(cause: &Cause, place: &str) -> String {
    let logs = |flag: &str| {
        let command = |Logs { namespace, pod, container }: &Logs| {
            format!(" Read its log: kubectl logs {pod} -c {container} -n {namespace}{flag}")
        };
        cause.logs.as_ref().map(command).unwrap_or_default()
    };
    match cause.reason.as_str() {
        "CrashLoopBackOff" => format!("The program itself ends.{}", logs(" --previous")),
        "Error" | "Initializing" => format!("The program hasn't succeeded.{}", logs("")),
        "OOMKilled" => "Raise the memory limit in the spec, or have the program use less.".into(),
        "ProbeFailing" => {
            format!("Wait, if it is slow to start. Otherwise check the probe's path and port.{}", logs(""))
        }
        "ProbeFailed" => format!("Check the probe's path and port against what the program serves.{}", logs("")),
        "StartError" => "Check that the image has the command.".into(),
        "Unschedulable" => "Ask for less in the spec, or ask the platform team for a node that fits.".into(),
        "QuotaExceeded" => {
            format!("Ask for less in the spec, or for a larger quota. To see it, run: kubectl describe quota{place}")
        }
        "CreateContainerConfigError" | "FailedMount" => {
            "Create what the message says is missing, or correct the spec. The pod then starts by itself.".into()
        }
        reason if reason.contains("Image") => "Check the image's name and tag, and its pull secret.".into(),
        _ => "Correct the spec if the message names something in it. Otherwise send it to the platform team.".into(),
    }
}
