//! Puts a cluster's etcd back to an earlier content. The API server follows through its watches, and neither
//! finalizers nor admission have a say.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use operon_devcluster::Cluster;
use tokio::net::UnixStream;

use super::{Value, items, json, text};

/// The API server keeps these up itself: its Lease, its notes, and an entry for each group that it serves.
const SERVERS_OWN: [&str; 4] = [
    "/registry/leases/kube-system/apiserver-",
    "/registry/configmaps/kube-system/kube-apiserver-",
    "/registry/configmaps/kube-system/extension-apiserver-",
    "/registry/apiregistration.k8s.io/",
];
/// etcd takes no more in one transaction.
const BATCH: usize = 128;

struct Stored {
    revision: String,
    /// In base64, as etcd's JSON has it.
    value: String,
}

/// Every object, by its key.
pub struct Snapshot(BTreeMap<String, Stored>);

impl Snapshot {
    pub async fn take(cluster: &Cluster) -> Self {
        Self(read(cluster, false).await)
    }

    /// The keys that have been added, written or deleted.
    pub async fn changed(&self, cluster: &Cluster) -> Vec<String> {
        let now = read(cluster, true).await;
        let added = now.keys().filter(|key| !self.0.contains_key(*key));
        let is_intact = |key: &String| now.get(key).is_some_and(|live| live.revision == self.0[key].revision);
        added.chain(self.0.keys().filter(|key| !is_intact(key))).cloned().collect()
    }

    pub async fn put_back(&mut self, cluster: &Cluster, keys: &[String]) {
        // From the end, so that Services go before their IPAddresses, which the API server would otherwise make again.
        for batch in keys.rchunks(BATCH) {
            let undo = |key: &String| match self.0.get(key) {
                Some(stored) => json!({ "request_put": { "key": BASE64_STANDARD.encode(key), "value": stored.value } }),
                None => deletion(key),
            };
            let answer = call(cluster, "txn", json!({ "success": batch.iter().map(undo).collect::<Value>() })).await;
            for key in batch {
                if let Some(stored) = self.0.get_mut(key) {
                    stored.revision = text(&answer["header"]["revision"]).into();
                }
            }
        }
    }
}

pub async fn delete(cluster: &Cluster, keys: &[String]) {
    call(cluster, "txn", json!({ "success": keys.iter().map(|key| deletion(key)).collect::<Value>() })).await;
}

fn deletion(key: &str) -> Value {
    json!({ "request_delete_range": { "key": BASE64_STANDARD.encode(key) } })
}

async fn read(cluster: &Cluster, keys_only: bool) -> BTreeMap<String, Stored> {
    // `0` is the character after `/`.
    let [first, end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
    let answer = call(cluster, "range", json!({ "key": first, "range_end": end, "keys_only": keys_only })).await;
    let entry = |pair: &Value| {
        let key = String::from_utf8(BASE64_STANDARD.decode(text(&pair["key"])).unwrap()).unwrap();
        (key, Stored { revision: text(&pair["mod_revision"]).into(), value: text(&pair["value"]).into() })
    };
    let entries = items(&answer["kvs"]).iter().map(entry);
    entries.filter(|(key, _)| !SERVERS_OWN.iter().any(|own| key.starts_with(own))).collect()
}

async fn call(cluster: &Cluster, method: &str, body: Value) -> Value {
    let socket = TokioIo::new(UnixStream::connect(cluster.etcd_socket()).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let request = http::Request::post(format!("/v3/kv/{method}")).header("host", "etcd");
    let answer = sender.send_request(request.body(Full::new(Bytes::from(body.to_string()))).unwrap()).await.unwrap();
    let (status, body) = (answer.status(), answer.collect().await.unwrap().to_bytes());
    assert!(status.is_success(), "etcd answers a {method} with {status}: {body:?}");
    serde_json::from_slice(&body).unwrap()
}
