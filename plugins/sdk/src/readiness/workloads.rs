//! Kinds that keep a number of pods running. Each rule is for a status that is about the latest generation.

use serde_json::Value;

use super::conditions::{condition, holding, message};
use crate::Verdict;

pub fn waiting(message: impl Into<String>) -> Verdict {
    Verdict::progressing("WaitingForReplicas", message)
}

pub fn deployment(deployment: &Value) -> Verdict {
    let wanted = replicas(deployment);
    let [all, updated, available] = counts(deployment, ["replicas", "updatedReplicas", "availableReplicas"]);
    if [all, updated, available] == [wanted; 3] {
        return availability(wanted, all, available);
    }
    let progress = condition(&deployment["status"], "Progressing");
    if let Some(failure) = replica_failure(deployment) {
        failure
    } else if let Some(late) = progress.filter(|late| late["reason"] == "ProgressDeadlineExceeded") {
        Verdict::failed("ProgressDeadlineExceeded", message(late))
    } else if updated < wanted {
        updating(updated, wanted)
    } else if all > updated {
        waiting(format!("{} of {all} replicas still run an old template", all - updated))
    } else if all > wanted {
        waiting(format!("Scaling down from {all} to {wanted}"))
    } else {
        availability(wanted, all, available)
    }
}

pub fn stateful_set(set: &Value) -> Verdict {
    let (wanted, strategy) = (replicas(set), &set["spec"]["updateStrategy"]);
    let [all, updated, available] = counts(set, ["replicas", "updatedReplicas", "availableReplicas"]);
    let held_back =
        if strategy["type"] == "OnDelete" { Some(wanted) } else { strategy["rollingUpdate"]["partition"].as_i64() };
    let to_update = wanted - held_back.unwrap_or(0);
    let is_between_revisions = set["status"]["currentRevision"] != set["status"]["updateRevision"];
    if updated < to_update {
        updating(updated, to_update)
    } else if held_back.is_none() && is_between_revisions && [all, available] == [wanted; 2] {
        waiting("The latest revision isn't the current one yet")
    } else {
        availability(wanted, all, available)
    }
}

pub fn daemon_set(set: &Value) -> Verdict {
    let [wanted, all, updated, available] =
        counts(set, ["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"]);
    if updated < wanted && set["spec"]["updateStrategy"]["type"] != "OnDelete" {
        updating(updated, wanted)
    } else {
        availability(wanted, all, available)
    }
}

/// Also a ReplicationController.
pub fn replica_set(set: &Value) -> Verdict {
    let wanted = replicas(set);
    let [all, labelled, available] = counts(set, ["replicas", "fullyLabeledReplicas", "availableReplicas"]);
    if let Some(failure) = replica_failure(set) {
        failure
    } else if labelled < all {
        waiting(format!("{labelled} of {all} replicas have the template's labels"))
    } else {
        availability(wanted, all, available)
    }
}

fn replicas(workload: &Value) -> i64 {
    workload["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn counts<const N: usize>(workload: &Value, fields: [&str; N]) -> [i64; N] {
    fields.map(|field| workload["status"][field].as_i64().unwrap_or(0))
}

fn replica_failure(workload: &Value) -> Option<Verdict> {
    holding(&workload["status"], "ReplicaFailure").map(|failure| Verdict::failed("ReplicaFailure", message(failure)))
}

fn updating(updated: i64, to_update: i64) -> Verdict {
    waiting(format!("{updated} of {to_update} replicas run the latest template"))
}

fn availability(wanted: i64, all: i64, available: i64) -> Verdict {
    let counted = format!("{available} of {wanted} replicas are available");
    if [all, available] == [wanted; 2] { Verdict::ready("AllReplicasReady", counted) } else { waiting(counted) }
}
