//! Helm charts as plugins, held to the real `helm`.

mod adoption;
mod hooks;
mod offline;
mod serving;

use std::{fs, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use operon_core::json::members;

use crate::harness::*;

const GOLDEN: Kind = Kind::known("charts.operon.dev/v1alpha1", "Golden", "goldens", true);

fn helm(home: &Path, kubeconfig: &Path) -> Command {
    let mut helm = Command::new("helm");
    helm.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home).env("KUBECONFIG", kubeconfig);
    helm.current_dir(home);
    helm
}

/// Copies a chart of the repository into a scratch folder, under the name `to`, with these replacements in its files.
fn copy_chart(from: &str, to: &Path, replacements: &[(&str, &str)]) {
    Ran::of(Command::new("cp").arg("-rT").arg(repository(from)).arg(to)).ok();
    let files = fs::read_dir(to.join("templates")).unwrap().chain(fs::read_dir(to).unwrap());
    let files = Vec::from_iter(files.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()));
    for (old, new) in replacements {
        let texts = files.iter().map(|path| (path, fs::read_to_string(path).unwrap()));
        let changed = texts
            .filter(|(_, text)| text.contains(old))
            .map(|(path, text)| fs::write(path, text.replace(old, new)).unwrap());
        assert!(changed.count() > 0, "{from} has no `{old}`");
    }
}

impl World {
    /// No word of `line` has a space in it.
    async fn helm(&self, line: &str) -> Ran {
        let mut helm = helm(Path::new(&self.path("")), &self.cluster.kubeconfig());
        helm.args(line.split(' '));
        Ran::aside(helm).await
    }

    /// Returns the PLUGIN argument of the copy, which Helm knows as `./chart`.
    fn chart(&self, from: &str, replacements: &[(&str, &str)]) -> String {
        copy_chart(from, Path::new(&self.path("chart")), replacements);
        format!("chart:{}", self.path("chart"))
    }

    /// Installs with a gate that takes seconds.
    async fn install_chart(&self, chart: &str, config: Value) -> Ran {
        let spec = json!({ "config": config, "rollout": { "bake": "1s", "deadline": "25s" } });
        self.install(chart, object(&Kind::PLUGIN, "any", json!({ "spec": spec })), &["--wait"]).await
    }

    async fn secret(&self, name: &str) -> Value {
        let plain = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
        let secret = self.exists(&Kind::SECRET, name).await;
        members(&secret["data"]).map(|(key, value)| (key.clone(), Value::from(plain(value)))).collect()
    }

    async fn pod_uids(&self) -> String {
        self.k("get pods -A -o jsonpath={.items[*].metadata.uid}").await
    }
}
