//! Whether a child is ready, judged from its status.

use serde_json::Value;

use crate::Verdict;

/// Judges workloads by their rollouts, Jobs and volume claims by their phase, and any other object by its Ready
/// condition. One that has none is ready.
pub fn of(object: &Value) -> Verdict {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    match (text("apiVersion"), text("kind")) {
        ("apps/v1", "Deployment") => deployment(object),
        ("apps/v1", "StatefulSet") => stateful_set(object),
        ("apps/v1", "DaemonSet") => daemon_set(object),
        ("batch/v1", "Job") => job(object),
        ("v1", "PersistentVolumeClaim") => claim(object),
        ("v1", "Pod") if condition(object, "Ready").is_none() => {
            Verdict::progressing("WaitingForChild", "It hasn't started")
        }
        _ => by_conditions(object),
    }
}

fn stateful_set(set: &Value) -> Verdict {
    let (wanted, strategy) = (set["spec"]["replicas"].as_i64().unwrap_or(1), &set["spec"]["updateStrategy"]);
    let held_back = if strategy["type"] == "OnDelete" {
        wanted
    } else {
        strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0)
    };
    pods(set, wanted, wanted - held_back, ["replicas", "updatedReplicas", "availableReplicas"])
}

fn daemon_set(set: &Value) -> Verdict {
    let wanted = set["status"]["desiredNumberScheduled"].as_i64().unwrap_or(0);
    let to_update = if set["spec"]["updateStrategy"]["type"] == "OnDelete" { 0 } else { wanted };
    pods(set, wanted, to_update, ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"])
}

/// `fields` name the status's counts of all, updated and available pods.
fn pods(workload: &Value, wanted: i64, to_update: i64, fields: [&str; 3]) -> Verdict {
    let [all, updated, available] = fields.map(|field| workload["status"][field].as_i64().unwrap_or(0));
    let counted = format!("{available} of {wanted} replicas are available");
    if !is_observed(workload) {
        Verdict::progressing("WaitingForReplicas", "Its controller hasn't seen the latest change")
    } else if updated < to_update {
        Verdict::progressing("WaitingForReplicas", format!("{updated} of {to_update} replicas run the latest template"))
    } else if [all, available] != [wanted; 2] {
        Verdict::progressing("WaitingForReplicas", counted)
    } else {
        Verdict::ready("AllReplicasReady", counted)
    }
}

/// Ready once it has completed. One that doesn't exist yet is progressing.
pub fn job(job: &Value) -> Verdict {
    let holds = |name| condition(job, name).filter(|condition| condition["status"] == "True");
    match (holds("Complete"), holds("Failed")) {
        (Some(_), _) => Verdict::ready("JobComplete", "It has completed"),
        (_, Some(failure)) => Verdict::failed("JobFailed", message(failure)),
        _ => Verdict::progressing("WaitingForJob", "It hasn't finished"),
    }
}

fn claim(claim: &Value) -> Verdict {
    match claim["status"]["phase"].as_str() {
        Some("Bound") => Verdict::ready("VolumeBound", "It has a volume"),
        Some("Lost") => Verdict::failed("VolumeLost", "Its volume is gone"),
        _ => Verdict::progressing("WaitingForVolume", "It has no volume yet"),
    }
}

fn by_conditions(object: &Value) -> Verdict {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Health::{Failed, Progressing, Ready};

    #[test]
    fn each_usual_kind_is_judged_by_its_own_status() {
        let set = |updated: i64, available: i64| json!({ "observedGeneration": 2, "replicas": 3, "updatedReplicas": updated, "availableReplicas": available });
        let daemons = |updated: i64| json!({ "observedGeneration": 2, "desiredNumberScheduled": 2, "currentNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": 2 });
        let holds = |name: &str, status: &str| json!({ "conditions": [{ "type": name, "status": status }] });
        let partitioned = json!({ "replicas": 3, "updateStrategy": { "rollingUpdate": { "partition": 2 } } });
        for (kind, spec, status, health) in [
            ("apps/v1 StatefulSet", json!({ "replicas": 3 }), set(3, 3), Ready),
            ("apps/v1 StatefulSet", json!({ "replicas": 3 }), set(1, 3), Progressing),
            ("apps/v1 StatefulSet", json!({ "replicas": 3 }), set(3, 2), Progressing),
            ("apps/v1 StatefulSet", partitioned, set(1, 3), Ready),
            ("apps/v1 DaemonSet", json!({}), daemons(2), Ready),
            ("apps/v1 DaemonSet", json!({}), daemons(1), Progressing),
            ("apps/v1 DaemonSet", json!({}), json!({}), Progressing),
            ("batch/v1 Job", json!({}), holds("Complete", "True"), Ready),
            ("batch/v1 Job", json!({}), holds("Failed", "True"), Failed),
            ("batch/v1 Job", json!({}), json!({ "active": 1 }), Progressing),
            ("v1 PersistentVolumeClaim", json!({}), json!({ "phase": "Bound" }), Ready),
            ("v1 PersistentVolumeClaim", json!({}), json!({ "phase": "Pending" }), Progressing),
            ("v1 Pod", json!({}), json!({ "phase": "Pending" }), Progressing),
            ("v1 ConfigMap", Value::Null, Value::Null, Ready),
            ("example.com/v1 Certificate", json!({}), holds("Ready", "False"), Progressing),
            ("example.com/v1 Certificate", json!({}), json!({ "observedGeneration": 1 }), Progressing),
        ] {
            let (api_version, name) = kind.split_once(' ').unwrap();
            let object = json!({ "apiVersion": api_version, "kind": name, "metadata": { "generation": 2 }, "spec": spec, "status": status });
            assert_eq!(of(&object).health, health, "{object}");
        }
    }
}
