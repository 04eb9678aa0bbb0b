//! What `operon setup` installs for the host itself.

use serde_json::{Value, json};

use crate::{names, plugin, rbac};

/// The namespace, the Plugin CRD and the host's RBAC.
pub fn foundation(namespace: &str) -> Vec<Value> {
    let namespace_object = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } });
    [namespace_object, plugin::crd()].into_iter().chain(rbac::for_host(namespace)).collect()
}

pub fn deployment(namespace: &str, image: &str) -> Value {
    let labels = json!({ "app.kubernetes.io/name": names::HOST });
    let probe = |path: &str| json!({ "httpGet": { "path": path, "port": "http" } });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": names::HOST, "namespace": namespace, "labels": labels },
        "spec": {
            "replicas": 2,
            "selector": { "matchLabels": labels },
            "template": {
                "metadata": { "labels": labels },
                "spec": {
                    "serviceAccountName": names::HOST,
                    "securityContext": {
                        "runAsNonRoot": true,
                        "runAsUser": 65532,
                        "seccompProfile": { "type": "RuntimeDefault" },
                    },
                    "containers": [{
                        "name": names::HOST,
                        "image": image,
                        "args": ["run", "--namespace", namespace, "--listen", "0.0.0.0:8080", "--cache-dir", "/cache"],
                        "ports": [{ "name": "http", "containerPort": 8080 }],
                        "livenessProbe": probe("/healthz"),
                        "readinessProbe": probe("/readyz"),
                        // The limit leaves room for one compile at the default limits.compileMemory.
                        "resources": { "requests": { "cpu": "100m", "memory": "128Mi" }, "limits": { "memory": "2Gi" } },
                        "securityContext": {
                            "allowPrivilegeEscalation": false,
                            "capabilities": { "drop": ["ALL"] },
                            "readOnlyRootFilesystem": true,
                        },
                        "volumeMounts": [{ "name": "cache", "mountPath": "/cache" }],
                    }],
                    "volumes": [{ "name": "cache", "emptyDir": {} }],
                },
            },
        },
    })
}
