//! A simulated node. It runs nothing: it takes every pod, and calls it Ready unless an image's name has `broken` in it.
//! A Job's pod ends at once, unless that name has `slow` in it.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::{sync::Semaphore, task::JoinSet};

const NAME: &str = "simulated";
/// How long a pod takes to start or to stop, so that a rollout has steps that can be seen.
const DELAY: Duration = Duration::from_millis(300);

pub async fn send(client: &Client, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
    let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let request = http::Request::builder().method(method).uri(path).header("content-type", format);
    client.request(request.body(body.to_string().into_bytes()).map_err(kube::Error::HttpError)?).await
}

pub async fn register(client: &Client) -> kube::Result<()> {
    let ready = json!({ "type": "Ready", "status": "True", "reason": "Simulated" });
    let node = json!({ "metadata": { "name": NAME }, "status": { "conditions": [ready] } });
    send(client, "POST", "/api/v1/nodes", &node).await.map(drop)
}

pub async fn run(client: Client) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Pod"));
    let pods = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let mut changes = watcher(pods, watcher::Config::default()).applied_objects().boxed();
    let (mut steps, requests) = (JoinSet::new(), Arc::new(Semaphore::new(8)));
    while let Some(change) = changes.next().await {
        match change {
            Ok(pod) => drop(steps.spawn(advance(client.clone(), pod, requests.clone()))),
            Err(_) => tokio::time::sleep(DELAY).await,
        }
        while steps.try_join_next().is_some() {}
    }
}

/// Takes a pod one step on. Its next event brings the next step.
async fn advance(client: Client, pod: DynamicObject, requests: Arc<Semaphore>) {
    let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace().unwrap_or_default(), pod.name_any());
    let (method, path, body) = if pod.metadata.deletion_timestamp.is_some() {
        ("DELETE", path, json!({ "gracePeriodSeconds": 0, "preconditions": { "uid": pod.uid() } }))
    } else if pod.data["spec"]["nodeName"].is_null() {
        let binding = json!({ "metadata": { "name": pod.name_any(), "uid": pod.uid() }, "target": { "name": NAME } });
        ("POST", format!("{path}/binding"), binding)
    } else if pod.data["status"]["phase"] == "Pending" {
        (
            "PATCH",
            format!("{path}/status"),
            json!({ "metadata": { "uid": pod.uid() }, "status": running(&pod.data["spec"]) }),
        )
    } else {
        return;
    };
    if method != "POST" {
        tokio::time::sleep(DELAY).await;
    }
    loop {
        let turn = requests.acquire().await;
        match send(&client, method, &path, &body).await {
            Ok(_) => return,
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 404 | 409 | 422) => return,
            Err(_) => drop(turn),
        }
        tokio::time::sleep(DELAY).await;
    }
}

fn running(spec: &Value) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let containers = spec["containers"].as_array().into_iter().flatten();
    let says = |container: &Value, word: &str| container["image"].as_str().unwrap_or_default().contains(word);
    let works = |container: &Value| !says(container, "broken");
    let ready = containers.clone().all(works);
    // A pod that isn't restarted is a Job's.
    let phase = match () {
        () if spec["restartPolicy"] == "Always" || containers.clone().any(|one| says(one, "slow")) => "Running",
        () if ready => "Succeeded",
        () => "Failed",
    };
    let condition = |name: &str, holds: bool| json!({ "type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now });
    let status = |container: &Value| {
        let state = match works(container) {
            true => json!({ "running": { "startedAt": now } }),
            false => {
                json!({ "waiting": { "reason": "CrashLoopBackOff", "message": "simulated: the image's name says that it is broken" } })
            }
        };
        json!({ "name": container["name"], "image": container["image"], "imageID": "", "ready": works(container), "restartCount": 0, "state": state })
    };
    json!({
        "phase": phase,
        "startTime": now,
        "conditions": [condition("PodScheduled", true), condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
        "containerStatuses": containers.map(status).collect::<Value>(),
    })
}
