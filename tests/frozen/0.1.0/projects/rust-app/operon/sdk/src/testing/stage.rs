//! The status that a child's own controller gives it. `operon test` is built from this file too.

use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    New,
    MidRollout,
    Ready,
    Failed,
}

impl Stage {
    pub fn status(self, object: &Value) -> Value {
        let (is_ready, wanted) = (self == Self::Ready, object["spec"]["replicas"].as_i64().unwrap_or(1));
        let generation = &object["metadata"]["generation"];
        let condition = |name: &str, holds: bool, reason: &str| json!([{ "type": name, "status": if holds { "True" } else { "False" }, "reason": reason, "message": reason }]);
        let pods = |all: i64, updated: i64, available: i64| json!({ "observedGeneration": generation, "replicas": all, "updatedReplicas": updated, "readyReplicas": available, "availableReplicas": available });
        match (object["kind"].as_str().unwrap_or_default(), self) {
            (_, Self::New) => Value::Null,
            ("Deployment" | "StatefulSet", Self::Ready) => pods(wanted, wanted, wanted),
            ("Deployment", _) => {
                let (mut status, is_moving) = (pods(wanted + 1, 1, wanted), self == Self::MidRollout);
                let reason = if is_moving { "ReplicaSetUpdated" } else { "ProgressDeadlineExceeded" };
                status["conditions"] = condition("Progressing", is_moving, reason);
                status
            }
            ("StatefulSet", _) => pods(wanted, 1, (wanted - 1).max(0)),
            ("DaemonSet", _) => json!({
                "observedGeneration": generation,
                "desiredNumberScheduled": 1,
                "currentNumberScheduled": 1,
                "updatedNumberScheduled": 1,
                "numberAvailable": i64::from(is_ready),
            }),
            ("Job", Self::Ready) => {
                json!({ "succeeded": 1, "conditions": condition("Complete", true, "CompletionsReached") })
            }
            ("Job", Self::Failed) => {
                json!({ "failed": 1, "conditions": condition("Failed", true, "BackoffLimitExceeded") })
            }
            ("Job", _) => json!({ "active": 1 }),
            ("PersistentVolumeClaim", Self::Ready) => json!({ "phase": "Bound" }),
            ("PersistentVolumeClaim", Self::Failed) => json!({ "phase": "Lost" }),
            ("PersistentVolumeClaim", _) => json!({ "phase": "Pending" }),
            _ => json!({ "conditions": condition("Ready", is_ready, &format!("{self:?}")) }),
        }
    }
}
