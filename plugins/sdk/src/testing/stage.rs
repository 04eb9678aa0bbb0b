//! The status that a child's own controller gives it. `operon test` is built from this file too.

use serde_json::{Value, json};

const GATEWAY_API: &str = "gateway.networking.k8s.io";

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
        let pods = |all: i64, updated: i64, available: i64| json!({ "observedGeneration": generation, "replicas": all, "updatedReplicas": updated, "readyReplicas": available, "availableReplicas": available });
        let group = object["apiVersion"].as_str().and_then(|text| text.rsplit_once('/')).map_or("", |(group, _)| group);
        match (group, object["kind"].as_str().unwrap_or_default(), self) {
            (_, _, Self::New) => Value::Null,
            ("apps", "Deployment", Self::Ready) => pods(wanted, wanted, wanted),
            ("apps", "Deployment", _) => {
                let (mut status, is_moving) = (pods(wanted + 1, 1, wanted), self == Self::MidRollout);
                let reason = if is_moving { "ReplicaSetUpdated" } else { "ProgressDeadlineExceeded" };
                status["conditions"] = json!([condition("Progressing", is_moving, reason)]);
                status
            }
            ("apps", "StatefulSet", Self::Ready) => {
                let mut status = pods(wanted, wanted, wanted);
                // This may be laid over the status of a rollout that is under way.
                if let Some(latest) = object["status"].get("updateRevision") {
                    (status["currentRevision"], status["updateRevision"]) = (latest.clone(), latest.clone());
                }
                status
            }
            ("apps", "StatefulSet", _) => pods(wanted, 1, (wanted - 1).max(0)),
            ("apps", "DaemonSet", _) => json!({
                "observedGeneration": generation,
                "desiredNumberScheduled": 1,
                "currentNumberScheduled": 1,
                "updatedNumberScheduled": 1,
                "numberAvailable": i64::from(is_ready),
            }),
            ("apps", "ReplicaSet", _) | ("", "ReplicationController", _) => self.replica_set(generation, wanted),
            ("batch", "Job", Self::Ready) => {
                json!({ "succeeded": 1, "conditions": [condition("Complete", true, "CompletionsReached")] })
            }
            ("batch", "Job", Self::Failed) => {
                json!({ "failed": 1, "conditions": [condition("Failed", true, "BackoffLimitExceeded")] })
            }
            ("batch", "Job", _) => json!({ "active": 1 }),
            ("", "Pod", Self::Failed) => json!({ "phase": "Failed", "conditions": self.conditions(&["Ready"]) }),
            ("", "Pod", _) => json!({ "phase": "Running", "conditions": self.conditions(&["Ready"]) }),
            ("", "PersistentVolumeClaim", Self::Ready) => json!({ "phase": "Bound" }),
            ("", "PersistentVolumeClaim", Self::Failed) => json!({ "phase": "Lost" }),
            ("", "PersistentVolumeClaim", _) => json!({ "phase": "Pending" }),
            ("apiextensions.k8s.io", "CustomResourceDefinition", _) => {
                let is_accepted = self != Self::Failed;
                let names =
                    condition("NamesAccepted", is_accepted, if is_accepted { "NoConflicts" } else { "Conflict" });
                let established = condition("Established", is_ready, if is_ready { "Ready" } else { "Installing" });
                self.with_ready(vec![names, established])
            }
            ("apiregistration.k8s.io", "APIService", _) => self.by_conditions(&["Available"]),
            (GATEWAY_API, "GatewayClass", _) => self.by_conditions(&["Accepted"]),
            (GATEWAY_API, "Gateway", _) => self.by_conditions(&["Accepted", "Programmed"]),
            (GATEWAY_API, kind, _) if kind.ends_with("Route") => self.route(object),
            _ => self.by_conditions(&[]),
        }
    }

    fn replica_set(self, generation: &Value, wanted: i64) -> Value {
        // With none wanted, the last pod is yet to go.
        let (all, available) =
            if self == Self::Ready { (wanted, wanted) } else { (wanted.max(1), (wanted - 1).max(0)) };
        let failure = (self == Self::Failed).then(|| condition("ReplicaFailure", true, "FailedCreate"));
        let mut status = self.with_ready(failure.into_iter().collect());
        status["observedGeneration"] = generation.clone();
        (status["replicas"], status["fullyLabeledReplicas"]) = (all.into(), all.into());
        (status["readyReplicas"], status["availableReplicas"]) = (available.into(), available.into());
        status
    }

    fn route(self, route: &Value) -> Value {
        let unnamed = [json!({ "name": "gateway" })];
        let parents =
            route["spec"]["parentRefs"].as_array().filter(|all| !all.is_empty()).map_or(&unnamed[..], |all| all);
        let conditions = self.conditions(&["Accepted", "ResolvedRefs"]);
        let report = |parent: &Value| json!({ "parentRef": parent, "controllerName": "example.com/gateway", "conditions": conditions });
        let mut status = self.by_conditions(&[]);
        status["parents"] = parents.iter().map(report).collect();
        status
    }

    /// For a kind that has no way of its own to fail, and so is Stalled.
    fn by_conditions(self, names: &[&str]) -> Value {
        let stalled = (self == Self::Failed).then(|| condition("Stalled", true, "Failed"));
        self.with_ready(self.conditions(names).into_iter().chain(stalled).collect())
    }

    /// A plugin whose SDK has no rule for the kind goes by Ready.
    fn with_ready(self, others: Vec<Value>) -> Value {
        json!({ "conditions": ([self.conditions(&["Ready"]), others].concat()) })
    }

    fn conditions(self, names: &[&str]) -> Vec<Value> {
        names.iter().map(|name| condition(name, self == Self::Ready, &format!("{self:?}"))).collect()
    }
}

fn condition(name: &str, holds: bool, reason: &str) -> Value {
    json!({ "type": name, "status": if holds { "True" } else { "False" }, "reason": reason, "message": reason })
}
