//! A Database's phase and conditions.

use operon_sdk::{Assessment, Error, Health, Value, Verdict, readiness};

use crate::{
    Db,
    api::{Phase, Status},
    children,
};

/// The reasons for which a container waits that time won't mend.
const HOPELESS: [&str; 4] = ["CrashLoopBackOff", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"];

pub fn assess(db: &Db) -> Result<Assessment<Status>, Error> {
    let (servers, name) = (db.child("servers"), &db.metadata.name);
    let pods: Vec<_> =
        db.related("pods")?.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect();
    let primary = pods.iter().find(|pod| pod["metadata"]["name"] == format!("{name}-0"));
    // A pod that has ended well counts as ready, as after its node's shutdown, but it serves no one.
    let is_up =
        primary.is_some_and(|pod| pod["status"]["phase"] != "Succeeded" && readiness::of(pod).health == Health::Ready);

    // A pod of an earlier template says nothing against the latest one.
    let is_latest = |pod: &&&Value| {
        servers["status"]["observedGeneration"] == servers["metadata"]["generation"]
            && pod["metadata"]["labels"]["controller-revision-hash"] == servers["status"]["updateRevision"]
    };
    let failure = pods.iter().filter(is_latest).find_map(|pod| failure(pod));
    let verdict = match &failure {
        Some(why) => Verdict::failed("ServerFailed", why),
        None if servers.is_null() => Verdict::progressing("WaitingForReplicas", "The StatefulSet is yet to be created"),
        None => readiness::of(servers),
    };
    let runs_the_spec = verdict.health == Health::Ready
        && servers["spec"]["template"]["spec"]["containers"][0]["image"] == children::image(db);
    let domain = db.config.cluster_domain.as_deref().unwrap_or("cluster.local");
    let backups = &db.child("schedule")["status"];
    let status = Status {
        phase: match primary {
            _ if is_up => Phase::Running,
            _ if failure.is_some() => Phase::Failed,
            Some(pod) if pod["spec"]["nodeName"].is_string() => Phase::Creating,
            _ => Phase::Pending,
        },
        endpoint: format!("{name}.{}.svc.{domain}:{}", db.metadata.namespace, db.spec.engine.traits().port),
        ready_replicas: servers["status"]["readyReplicas"].as_i64().unwrap_or(0),
        current_version: if runs_the_spec {
            Some(db.spec.version.clone())
        } else {
            db.status["currentVersion"].as_str().map(String::from)
        },
        last_backup: backups["lastSuccessfulTime"].as_str().or(db.status["lastBackup"].as_str()).map(String::from),
    };

    let (wanted, copying) = (i64::from(db.spec.replicas) - 1, (status.ready_replicas - i64::from(is_up)).max(0));
    let counted = format!("{copying} of {wanted} replicas copy the primary");
    let replication = match () {
        () if wanted == 0 => (Some(true), "NoReplicas", "There is only the primary"),
        () if is_up && copying >= wanted => (Some(true), "Streaming", counted.as_str()),
        () => (Some(false), "NotStreaming", counted.as_str()),
    };
    let backup = backup_condition(db, backups);
    let mut assessment = Assessment::<Status>::of_children(&db.children);
    (assessment.verdict, assessment.status) = (verdict, status);
    Ok(assessment.with_condition("BackupComplete", backup.0, backup.1, backup.2).with_condition(
        "ReplicationHealthy",
        replication.0,
        replication.1,
        replication.2,
    ))
}

fn failure(pod: &Value) -> Option<String> {
    let reason = pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"]
        .as_str()
        .filter(|reason| HOPELESS.contains(reason))?;
    Some(format!("The pod {} is in {reason}", pod["metadata"]["name"].as_str()?))
}

/// Kubernetes writes times in one form, so their text is in order.
fn backup_condition(db: &Db, backups: &Value) -> (Option<bool>, &'static str, &'static str) {
    match (backups["lastScheduleTime"].as_str(), backups["lastSuccessfulTime"].as_str()) {
        _ if !db.spec.backup.enabled => (Some(false), "Disabled", "Backups are turned off"),
        (scheduled, succeeded @ Some(_)) if succeeded >= scheduled => {
            (Some(true), "Succeeded", "The last backup succeeded")
        }
        _ if backups["active"][0].is_object() => (None, "Running", "A backup is being taken"),
        (Some(_), _) => (Some(false), "Failed", "The last backup failed: see its Job"),
        (None, _) => (None, "NotYetDue", "No backup has been due yet"),
    }
}
