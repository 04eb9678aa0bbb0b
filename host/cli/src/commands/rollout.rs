use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use operon_core::{
    conditions,
    json::text,
    kind::{Kind, Name},
    ledger::Event,
    names,
    object::Object,
    problem::Reason,
};
use serde_json::{Map, Value, json};

use crate::{
    cluster::{Cluster, ClusterArgs, poll},
    print,
};

/// The longest that the host takes to notice that something it lacked is now there.
const HOST_RETRY: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  operon rollout status dotnetapp\n  operon rollout undo dotnetapp")]
pub struct Args {
    action: Action,
    /// The Plugin
    name: String,
    /// How long `status` follows
    #[arg(long, default_value = "24h", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Action {
    /// Follow until the revision serves. Fails if it is rejected or rolled back
    Status,
    /// List how each revision fared
    History,
    /// Move no further parent
    Pause,
    /// Go on after a pause, or after a failure that paused the rollout
    Resume,
    /// Let the rollout past the stop that it waits at
    Approve,
    /// Go back to the last good revision
    Undo,
    /// Try a rejected, rolled-back or undone revision again
    Retry,
}

pub async fn run(args: Args) -> Result<()> {
    let (cluster, name) = (args.cluster.open().await?, &args.name);
    let plugin = cluster.plugin(name).await?.with_context(|| format!("there is no Plugin {name}"))?;
    match args.action {
        Action::Status => print::line(follow(&cluster, &plugin, args.timeout).await?),
        Action::History => history(&cluster, name).await,
        action => print::line(format_args!("Plugin {name}: {}", steer(&cluster, &plugin, action).await?)),
    }
}

/// Sets the annotation for an action, and says what that does.
pub async fn steer(cluster: &Cluster, plugin: &Object, action: Action) -> Result<String> {
    let (name, status) = (&plugin.name.name, plugin.part("status"));
    let reason = conditions::find(&status, conditions::READY).map_or("", |ready| text(&ready["reason"]));
    let (nonce, mut annotations) = (jiff::Timestamp::now().as_millisecond(), Map::new());
    let mut set = |key: &str, value: Value| drop(annotations.insert(key.into(), value));
    let done = match action {
        Action::Status | Action::History => bail!("that changes nothing"),
        Action::Pause => {
            set(names::ROLLOUT_PAUSED, "true".into());
            "paused".into()
        }
        Action::Resume => {
            set(names::ROLLOUT_PAUSED, Value::Null);
            if reason == Reason::RolloutHalted.as_str() {
                set(names::APPROVE, status["approval"].clone());
            }
            "resumed".into()
        }
        Action::Approve => {
            let token =
                status["approval"].as_str().with_context(|| format!("the Plugin {name} isn't waiting for approval"))?;
            set(names::APPROVE, token.into());
            "approved".into()
        }
        Action::Undo => {
            let mut ledger = cluster.ledger(name).await?;
            let waiting = ledger
                .candidate
                .as_ref()
                .map(|candidate| &candidate.revision)
                .filter(|waiting| ledger.refusal(&waiting.id).is_none());
            // The serving revision is undone only while it is the spec's. Otherwise an undo that was meant for a newer
            // one, or a second undo typed in doubt of the first, would take the fleet back from a good revision.
            let is_the_specs = status["observedGeneration"] == plugin.generation
                && ["Serving", Reason::RollingOut.as_str()].contains(&reason);
            let latest = waiting.or(ledger.target()).or(ledger.serving().filter(|_| is_the_specs));
            let nothing = || {
                format!(
                    "there is nothing to undo: the spec of the Plugin {name} isn't being served. To go back further, install an earlier source and config"
                )
            };
            let latest = latest.with_context(nothing)?.id.clone();
            ledger.undo(&latest, &[], "").map_err(|why| anyhow::anyhow!("can't undo revision {latest}: {why}"))?;
            set(names::UNDO, format!("{latest}.{nonce}").into());
            format!("going back from revision {latest} to {}", ledger.serving.unwrap_or_default())
        }
        Action::Retry => {
            if ![Reason::PreflightFailed, Reason::RollingBack, Reason::RolledBack, Reason::Undone]
                .iter()
                .any(|refused| reason == refused.as_str())
            {
                bail!("the Plugin {name} has no refused revision to try again");
            }
            set(names::RETRY, nonce.to_string().into());
            "trying again".into()
        }
    };
    let patch = json!({ "metadata": { "annotations": annotations } });
    cluster
        .api
        .merge(&Kind::PLUGIN, &Name::cluster(name), &patch)
        .await
        .with_context(|| format!("can't annotate the Plugin {name}"))?;
    Ok(done)
}

async fn history(cluster: &Cluster, plugin: &str) -> Result<()> {
    let ledger = cluster.ledger(plugin).await?;
    print::line(format_args!("{:20}  {:12}  {:15}  SOURCE", "TIME", "REVISION", "OUTCOME"))?;
    for outcome in &ledger.history {
        let event = if let Event::Refused(reason) = outcome.event {
            reason.as_str().into()
        } else {
            format!("{:?}", outcome.event)
        };
        print::line(format_args!("{:20}  {:12}  {event:15}  {}", outcome.time, outcome.revision, outcome.source))?;
        if !outcome.message.is_empty() {
            print::line(format_args!("  {}", crate::logging::one_line(&outcome.message)))?;
        }
    }
    Ok(())
}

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
        let message = crate::logging::one_line(ready.map_or("Waiting for the host", |ready| text(&ready["message"])));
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
