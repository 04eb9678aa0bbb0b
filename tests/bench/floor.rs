//! A bare client: one list, then the four writes that each new app needs. It watches nothing.

use std::{env, path::Path};

use futures::{StreamExt, stream};
use operon_client::api::Filter;
use operon_core::k8s::{kind::Kind, names};
use serde_json::{Value, json};

use crate::plane::{self, APP, AT_ONCE};

pub async fn run() {
    let api = &plane::connect(Path::new(&env::var_os("KUBECONFIG").unwrap())).await.with_manager("floor");
    let serve = |app| async move {
        let app = api.set_finalizer(&APP, &app, true).await.unwrap();
        let [deployment, service] = children(&app.name.name, &app.uid, &app.part("spec"));
        api.apply(&Kind::DEPLOYMENT, &deployment).await.unwrap();
        api.apply(&Kind::SERVICE, &service).await.unwrap();
        api.set_status(&APP, &app, &status(&app.name.name, app.generation, 0)).await.unwrap();
    };
    stream::iter(api.list(&APP, &Filter::default()).await.unwrap()).for_each_concurrent(AT_ONCE, serve).await;
    std::future::pending().await
}

/// What builtin:dotnetapp renders, without the host's annotations.
pub fn children(name: &str, uid: &str, spec: &Value) -> [Value; 2] {
    let labels = json!({ "app.kubernetes.io/name": name, names::MANAGED_BY: "dotnetapp-operator" });
    let owner = json!({ "apiVersion": APP.api_version, "kind": APP.name, "name": name, "uid": uid, "controller": true, "blockOwnerDeletion": true });
    let metadata = json!({ "name": name, "namespace": "default", "labels": labels, "ownerReferences": [owner] });
    let container = json!({
        "name": "app",
        "image": spec["image"],
        "ports": [{ "name": "http", "containerPort": spec["port"], "protocol": "TCP" }],
        "env": [{ "name": "ASPNETCORE_URLS", "value": format!("http://+:{}", spec["port"]) }, { "name": "Greeting", "value": spec["env"]["Greeting"] }],
        "readinessProbe": { "httpGet": { "path": spec["healthPath"], "port": "http" } },
        "resources": { "requests": { "cpu": "50m", "memory": "64Mi" }, "limits": { "memory": "128Mi" } },
    });
    let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
    let deployment =
        json!({ "replicas": spec["replicas"], "selector": { "matchLabels": labels }, "template": template });
    let service = json!({ "type": "ClusterIP", "selector": labels, "ports": [{ "name": "http", "port": 80, "targetPort": "http", "protocol": "TCP" }] });
    [
        json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment }),
        json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service }),
    ]
}

pub fn status(name: &str, generation: i64, ready: i32) -> Value {
    let condition = |name: &str, status: &str| {
        json!({
            "type": name,
            "status": status,
            "reason": "WaitingForReplicas",
            "message": "The Deployment controller hasn't seen the latest change",
            "observedGeneration": generation,
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        })
    };
    json!({
        "observedGeneration": generation,
        "conditions": [condition("Ready", "False"), condition("Reconciling", "True")],
        "replicas": ready,
        "readyReplicas": ready,
        "selector": format!("app.kubernetes.io/managed-by=dotnetapp-operator,app.kubernetes.io/name={name}"),
        "url": format!("http://{name}.default.svc.cluster.local"),
    })
}
