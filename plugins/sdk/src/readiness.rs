//! Whether a child is ready, judged from its status.

use serde_json::Value;

use crate::Verdict;

/// Judges a Deployment by its rollout, and any other object by its Ready condition. One that has none is ready.
pub fn of(object: &Value) -> Verdict {
    if object["apiVersion"] == "apps/v1" && object["kind"] == "Deployment" {
        return deployment(object);
    }
    if object["status"].get("observedGeneration").is_some() && !is_observed(object) {
        return Verdict::progressing("WaitingForController", "Its controller hasn't seen the latest change");
    }
    match condition(object, "Ready") {
        Some(ready) if ready["status"] != "True" => Verdict::progressing("WaitingForChild", message(ready)),
        Some(ready) => Verdict::ready("Ready", message(ready)),
        None => Verdict::ready("Exists", "It exists"),
    }
}

/// Ready once the controller has seen the latest template, every replica runs it and is available, and no old one
/// is left. As in `kubectl rollout status`, pods that are shutting down don't count.
pub fn deployment(deployment: &Value) -> Verdict {
    let waiting = |message: String| Verdict::progressing("WaitingForReplicas", message);
    // Until then the counts and the conditions are about the previous template.
    if !is_observed(deployment) {
        return waiting("The Deployment controller hasn't seen the latest change".into());
    }
    let count = |field: &str| deployment["status"][field].as_i64().unwrap_or(0);
    let wanted = deployment["spec"]["replicas"].as_i64().unwrap_or(1);
    let (all, updated, available) = (count("replicas"), count("updatedReplicas"), count("availableReplicas"));
    if [all, updated, available] == [wanted; 3] {
        return Verdict::ready("AllReplicasReady", format!("{wanted} of {wanted} replicas are available"));
    }
    if let Some(failure) = condition(deployment, "ReplicaFailure").filter(|failure| failure["status"] == "True") {
        return Verdict::failed("ReplicaFailure", message(failure));
    }
    if let Some(late) = condition(deployment, "Progressing").filter(|late| late["reason"] == "ProgressDeadlineExceeded")
    {
        return Verdict::failed("ProgressDeadlineExceeded", message(late));
    }
    waiting(if updated < wanted {
        format!("{updated} of {wanted} replicas run the latest template")
    } else if all > updated {
        format!("{} of {all} replicas still run an old template", all - updated)
    } else if all > wanted {
        format!("Scaling down from {all} to {wanted}")
    } else {
        format!("{available} of {wanted} replicas are available")
    })
}

fn is_observed(object: &Value) -> bool {
    let seen = object["status"]["observedGeneration"].as_i64();
    seen.is_some() && seen >= object["metadata"]["generation"].as_i64()
}

fn condition<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == name)
}

fn message(condition: &Value) -> &str {
    condition["message"].as_str().unwrap_or_default()
}
