//! Puts a release's objects straight into etcd. The API server would give them new UIDs, versions and field managers,
//! which to the host is a restore from backup.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    os::unix::net::UnixStream,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Release, files};
use crate::harness::*;

/// By key in etcd.
pub type Objects = BTreeMap<String, Value>;

pub fn recorded(release: Release) -> Objects {
    let mut objects = Objects::new();
    for (path, json) in files(&release.path("cluster")) {
        let object: Value = serde_json::from_slice(&json).unwrap();
        objects
            .insert(format!("/registry/{}", path.with_file_name(text(&object["metadata"]["name"])).display()), object);
    }
    objects
}

/// A control plane that holds the release's objects, and has no controllers.
pub async fn world_of(release: Release) -> World {
    // The API server writes too, every few seconds, and may take the very version that a Secret needs.
    for _ in 0..3 {
        let world = World::bare().await;
        if fill(&world, &recorded(release)) {
            eventually("the API server to serve every object", async || present(&world, release).await).await;
            return world;
        }
    }
    panic!("etcd was past a Secret's recorded version three times: this needs a control plane that nothing has used");
}

/// The recorded objects as they are now.
pub async fn present(world: &World, release: Release) -> Result<Vec<Value>, String> {
    let folder = release.path("cluster").display().to_string();
    let ran = world.kubectl(&["get", "--recursive", "-f", &folder, "-o", "json", "--show-managed-fields"]).await;
    if ran.code != Some(0) {
        return Err(ran.stderr);
    }
    Ok(items(&serde_json::from_str::<Value>(&ran.stdout).unwrap()["items"]).to_vec())
}

/// A Secret's receipt rests on its version, which is etcd's count of writes. So each is written until it has its own.
fn fill(world: &World, objects: &Objects) -> bool {
    let version = |object: &Value| text(&object["metadata"]["resourceVersion"]).parse::<u64>().unwrap();
    let (mut secrets, others): (Vec<_>, Vec<_>) = objects.iter().partition(|(_, object)| object["kind"] == "Secret");
    for (key, object) in others {
        put(world, key, object);
    }
    secrets.sort_by_key(|(_, secret)| version(secret));
    secrets.into_iter().all(|(key, secret)| {
        std::iter::repeat_with(|| put(world, key, secret)).find(|got| *got >= version(secret)) == Some(version(secret))
    })
}

/// Returns the version that the object got.
fn put(world: &World, key: &str, object: &Value) -> u64 {
    let [key, value] = [key, &object.to_string()].map(|text| BASE64_STANDARD.encode(text));
    let body = json!({ "key": key, "value": value }).to_string();
    let mut etcd = UnixStream::connect(world.cluster.dir().join("etcd:1")).unwrap();
    write!(etcd, "POST /v3/kv/put HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let mut answer = String::new();
    etcd.read_to_string(&mut answer).unwrap();
    let body: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap_or_default();
    text(&body["header"]["revision"]).parse().unwrap_or_else(|_| panic!("etcd answered: {answer}"))
}
