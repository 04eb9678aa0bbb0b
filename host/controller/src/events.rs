//! Kubernetes Events. They are sent in the background at a limited rate, so they never delay real work.

use std::{collections::HashMap, sync::Arc};

use operon_core::{
    kind::{Kind, Name},
    names,
    object::Object,
    problem::truncate,
};
use serde_json::json;
use tokio::sync::mpsc;

use crate::{api::Api, pace::Pace};

const BACKLOG: usize = 512;
const BURST: u32 = 50;
const PER_SECOND: u32 = 10;
/// How many Events are remembered, so that a repeat raises a count and adds no object.
const REMEMBERED: usize = 1024;

#[derive(Clone)]
pub struct Events(mpsc::Sender<Event>);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Event {
    kind: Kind,
    name: Name,
    uid: String,
    warning: bool,
    reason: String,
    message: String,
}

impl Events {
    pub fn start(api: Api, identity: &str) -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        tokio::spawn(send_all(api, identity.into(), receiver));
        Self(sender)
    }

    pub fn normal(&self, kind: &Kind, about: &Object, reason: &str, message: &str) {
        tracing::info!("{reason}: {message}");
        // The rest of the backlog is kept for warnings.
        if self.0.capacity() > BACKLOG / 2 {
            self.queue(kind, about, false, reason, message);
        }
    }

    pub fn warning(&self, kind: &Kind, about: &Object, reason: &str, message: &str) {
        tracing::warn!("{reason}: {}", truncate(message, 4096));
        self.queue(kind, about, true, reason, message);
    }

    fn queue(&self, kind: &Kind, about: &Object, warning: bool, reason: &str, message: &str) {
        let (name, uid) = (about.name.clone(), about.uid.clone());
        let _ = self.0.try_send(Event {
            kind: kind.clone(),
            name,
            uid,
            warning,
            reason: reason.into(),
            message: truncate(message, 1024),
        });
    }
}

async fn send_all(api: Api, identity: Arc<str>, mut receiver: mpsc::Receiver<Event>) {
    let mut sent: HashMap<Event, (Name, u32)> = HashMap::new();
    let pace = Pace::new(PER_SECOND, BURST);
    while let Some(event) = receiver.recv().await {
        pace.turn().await;
        if let Some((name, count)) = sent.get_mut(&event) {
            *count += 1;
            if api.merge(&Kind::EVENT, name, &json!({ "count": count, "lastTimestamp": crate::now() })).await.is_ok() {
                continue;
            }
        }
        if sent.len() >= REMEMBERED {
            sent.clear();
        }
        match api.create(&Kind::EVENT, &event.body(&identity)).await {
            Ok(stored) => drop(sent.insert(event, (stored.name, 1))),
            Err(error) => tracing::debug!("dropped an Event about {}: {error}", event.name),
        }
    }
}

impl Event {
    fn body(&self, identity: &str) -> serde_json::Value {
        let Name { namespace, name } = &self.name;
        let prefix = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        json!({
            "metadata": {
                "name": format!("{prefix}.{:x}", jiff::Timestamp::now().as_nanosecond()),
                "namespace": if namespace.is_empty() { "default" } else { namespace },
            },
            "involvedObject": {
                "apiVersion": self.kind.api_version,
                "kind": self.kind.name,
                "namespace": namespace,
                "name": name,
                "uid": self.uid,
            },
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message,
            "count": 1,
            "firstTimestamp": crate::now(),
            "lastTimestamp": crate::now(),
            "source": { "component": names::HOST },
            "reportingComponent": names::HOST,
            "reportingInstance": identity,
        })
    }
}
