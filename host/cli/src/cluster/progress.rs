//! Follows a Plugin until the host has finished with it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use operon_admin::cluster::{Cluster, poll};
use operon_core::{
    json::text,
    k8s::{conditions, names, object::Object},
    problem::{Reason, one_line},
};

/// The longest that the host takes to notice that something it lacked is now there.
const HOST_RETRY: Duration = Duration::from_secs(20);

/// Prints a Plugin's progress until the host has finished with this generation of it, and returns its last word.
pub async fn follow(cluster: &Cluster, plugin: &Object, timeout: Duration) -> Result<String> {
    let (name, started, mut last) = (&plugin.name.name, Instant::now(), String::new());
    let ready = poll(timeout, async || {
        let current = cluster.plugin(name).await?.with_context(|| format!("the Plugin {name} was deleted"))?;
        let status = current.part("status");
        let is_obeyed = |key: &str, field: &str| current.annotation(key).is_none_or(|value| status[field] == value);
        let is_current = status["observedGeneration"].as_i64() >= Some(plugin.generation)
            && is_obeyed(names::RETRY, "observedRetry")
            && is_obeyed(names::UNDO, "observedUndo")
            && (status["approval"].is_null() || current.annotation(names::APPROVE) != status["approval"].as_str());
        let ready = conditions::find(&status, conditions::READY).filter(|_| is_current);
        let message = one_line(ready.map_or("Waiting for the host", |ready| text(&ready["message"])));
        let is_about = |reason: &Reason| ready.is_some_and(|ready| ready["reason"] == reason.as_str());
        let may_be_outdated =
            [Reason::MissingRbac, Reason::SourceUnavailable].iter().any(is_about) && started.elapsed() < HOST_RETRY;
        match ready {
            Some(ready) if ready["status"] == "True" => return Ok(Some(message)),
            Some(ready) if conditions::is_true(&status, conditions::STALLED) && !may_be_outdated => {
                bail!("{}: {message}", text(&ready["reason"]))
            }
            _ if message != last => eprintln!("{message}"),
            _ => {}
        }
        last = message;
        Ok(None)
    });
    ready.await?.with_context(|| format!("gave up waiting for the Plugin {name}: {last}"))
}
