//! Whether a child is ready, judged from its status. Every SDK has the same rules, which follow kstatus's.

mod conditions;
mod gateway;
mod pod;
mod workloads;

use serde_json::Value;

use self::conditions::{UNSEEN, awaited, condition, holding, is_outdated, items, message, text, unseen};
use crate::Verdict;

/// An object isn't ready while it is being deleted, its controller is behind, or it is Reconciling or Stalled. After
/// that its kind's rule decides, or else its Ready condition. One that has neither is ready.
pub fn of(object: &Value) -> Verdict {
    let group = text(&object["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group);
    let rule: fn(&Value) -> Verdict = match (group, text(&object["kind"])) {
        ("apps", "Deployment") => return deployment(object),
        ("apps", "StatefulSet") => return workload(object, UNSEEN, workloads::stateful_set),
        ("apps", "DaemonSet") => return workload(object, UNSEEN, workloads::daemon_set),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            return workload(object, UNSEEN, workloads::replica_set);
        }
        ("batch", "Job") => return job(object),
        ("", "Pod") => pod::pod,
        ("", "PersistentVolumeClaim") => claim,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition,
        ("apiregistration.k8s.io", "APIService") => |service| once(service, &["Available"]),
        (gateway::GROUP, "GatewayClass") => |class| once(class, &["Accepted"]),
        (gateway::GROUP, "Gateway") => |gateway| once(gateway, &["Accepted", "Programmed"]),
        (gateway::GROUP, kind) if kind.ends_with("Route") => gateway::route,
        ("cert-manager.io" | "external-secrets.io", _) => by_ready,
        _ if condition(&object["status"], "Ready").is_some() => by_ready,
        _ => |_| Verdict::ready("Exists", "It exists"),
    };
    any_kind(object, is_behind(object).then(unseen)).unwrap_or_else(|| rule(object))
}

/// Ready once the controller has seen the latest template, every replica runs it and is available, and no old one
/// is left. As in `kubectl rollout status`, pods that are shutting down don't count.
pub fn deployment(deployment: &Value) -> Verdict {
    workload(deployment, "The Deployment controller hasn't seen the latest change", workloads::deployment)
}

/// Ready once it has completed, and still while it is being tidied away. One that doesn't exist yet is progressing.
pub fn job(job: &Value) -> Verdict {
    if holding(&job["status"], "Complete").is_some() {
        return Verdict::ready("JobComplete", "It has completed");
    }
    any_kind(job, is_behind(job).then(unseen)).unwrap_or_else(|| match holding(&job["status"], "Failed") {
        Some(failure) => Verdict::failed("JobFailed", message(failure)),
        None => Verdict::progressing("WaitingForJob", "It hasn't finished"),
    })
}

/// A workload's controller always says which generation it has seen. Until it has seen the latest, the counts and the
/// conditions are about the previous template.
fn workload(object: &Value, unseen: &str, rule: fn(&Value) -> Verdict) -> Verdict {
    let is_unseen = !object["status"]["observedGeneration"].is_i64() || is_behind(object);
    any_kind(object, is_unseen.then(|| workloads::waiting(unseen))).unwrap_or_else(|| rule(object))
}

fn is_behind(object: &Value) -> bool {
    let generations = object["status"]["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(seen, latest)| seen != latest)
}

/// What comes before a kind's own rule. `behind` is the verdict if its controller is.
fn any_kind(object: &Value, behind: Option<Verdict>) -> Option<Verdict> {
    if object["metadata"]["deletionTimestamp"].is_string() {
        return Some(Verdict::progressing("Terminating", "It is being deleted"));
    }
    let is_abnormal = |one: &&Value| matches!(text(&one["type"]), "Reconciling" | "Stalled") && one["status"] == "True";
    behind.or_else(|| {
        items(&object["status"]["conditions"]).iter().find(is_abnormal).map(|found| match text(&found["type"]) {
            _ if is_outdated(object, found) => unseen(),
            "Stalled" => Verdict::failed("Stalled", message(found)),
            _ => Verdict::progressing("WaitingForChild", message(found)),
        })
    })
}

fn claim(claim: &Value) -> Verdict {
    match text(&claim["status"]["phase"]) {
        "Bound" => Verdict::ready("VolumeBound", "It has a volume"),
        "Lost" => Verdict::failed("VolumeLost", "Its volume is gone"),
        _ => Verdict::progressing("WaitingForVolume", "It has no volume yet"),
    }
}

fn definition(crd: &Value) -> Verdict {
    let refusal = ["NamesAccepted", "Established"]
        .into_iter()
        .filter_map(|name| condition(&crd["status"], name))
        .find(|found| found["status"] == "False" && found["reason"] != "Installing");
    refusal.map_or_else(|| once(crd, &["Established"]), |why| Verdict::failed("NotEstablished", message(why)))
}

/// Ready once all these conditions hold.
fn once(object: &Value, names: &[&str]) -> Verdict {
    awaited(object, &object["status"], names)
        .unwrap_or_else(|| Verdict::ready("Ready", format!("It is {}", names.join(" and "))))
}

fn by_ready(object: &Value) -> Verdict {
    awaited(object, &object["status"], &["Ready"])
        .unwrap_or_else(|| Verdict::ready("Ready", condition(&object["status"], "Ready").map_or("", message)))
}
