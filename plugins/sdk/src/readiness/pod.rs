//! A single Pod.

use serde_json::Value;

use super::conditions::{condition, holding, items, message, text};
use crate::Verdict;

pub fn pod(pod: &Value) -> Verdict {
    let status = &pod["status"];
    match (text(&status["phase"]), holding(status, "Ready")) {
        ("Succeeded", _) => return Verdict::ready("PodSucceeded", "It has completed"),
        ("Failed", _) => return Verdict::failed("PodFailed", failure(status)),
        (_, Some(ready)) => return Verdict::ready("Ready", message(ready)),
        _ => {}
    }
    let containers = items(&status["containerStatuses"]);
    if let Some(crashing) = containers.iter().find(|one| one["state"]["waiting"]["reason"] == "CrashLoopBackOff") {
        return Verdict::failed(
            "CrashLoopBackOff",
            format!("The container {} keeps crashing", text(&crashing["name"])),
        );
    }
    let unscheduled = condition(status, "PodScheduled").filter(|scheduled| scheduled["status"] == "False");
    let why = unscheduled.or_else(|| condition(status, "Ready"));
    Verdict::progressing("WaitingForChild", why.map_or("It hasn't started", message))
}

/// The pod's own message is about an eviction or a deadline, which also explains how its containers ended.
fn failure(status: &Value) -> String {
    if !message(status).is_empty() {
        return message(status).into();
    }
    let mut containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let exit = containers.find_map(|container| {
        let end = &container["state"]["terminated"];
        let code = end["exitCode"].as_i64().filter(|code| *code != 0)?;
        let reason = end["reason"].as_str().unwrap_or("Error");
        Some(format!("The container {} exited with code {code} ({reason})", text(&container["name"])))
    });
    exit.unwrap_or_else(|| "It has failed".into())
}
