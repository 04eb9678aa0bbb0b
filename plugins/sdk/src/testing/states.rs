//! How a child's own controller has left it.

use serde_json::{Value, json};

use super::stage::Stage;

/// The state of a child, for [`Case::observe`](super::Case::observe). Any JSON is one too, as a merge patch.
#[derive(Debug, Clone)]
pub struct State {
    stage: Stage,
    patch: Value,
}

impl State {
    /// Just created: no controller has seen it.
    pub fn new() -> Self {
        Self { stage: Stage::New, patch: json!({}) }
    }

    /// A workload whose first new pod is starting beside the old ones, or a Job that is running.
    pub fn mid_rollout() -> Self {
        Self { stage: Stage::MidRollout, ..Self::new() }
    }

    /// Every replica is up to date and available. A Job has completed, and a volume claim is bound.
    pub fn ready() -> Self {
        Self { stage: Stage::Ready, ..Self::new() }
    }

    /// A Deployment is past its progress deadline, a Job or a Pod has failed, and a custom kind is Stalled. A StatefulSet
    /// or a DaemonSet has no way to fail, and is short of a pod.
    pub fn failed() -> Self {
        Self { stage: Stage::Failed, ..Self::new() }
    }

    /// Adds a merge patch to the object in this state.
    pub fn with(mut self, patch: Value) -> Self {
        self.patch = patch;
        self
    }

    pub(super) fn apply(self, mut object: Value) -> Value {
        object["metadata"]["generation"] = 1.into();
        if self.stage != Stage::New {
            object["status"] = self.stage.status(&object);
        }
        json_patch::merge(&mut object, &self.patch);
        object
    }
}

impl Default for State {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Value> for State {
    fn from(patch: Value) -> Self {
        Self::new().with(patch)
    }
}
