//! Each scenario has a control plane to itself, and runs the `operon` binary against it.

pub mod audit;
pub mod desk;
mod etcd;
mod failure;
pub mod host;
pub mod objects;
pub mod people;
mod plane;
pub mod proxy;
pub mod registry;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::{Duration, Instant},
};

use operon_client::api::{Api, Filter};
pub use operon_core::{
    json::{items, text},
    k8s::kind::{Kind, Name},
};
use operon_devcluster::Binaries;
pub use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::{
    desk::Desk,
    host::Host,
    objects::*,
    plane::Plane,
    proxy::{Fault, Proxy},
};

pub const OPERON: &str = env!("CARGO_BIN_EXE_operon");
pub const HOST_NAMESPACE: &str = "operon-system";
const PATIENCE: Duration = Duration::from_secs(90);

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn sample(name: &str) -> String {
    repository(&format!("samples/{name}.yaml")).display().to_string()
}

/// Fails unless a generated file is current. With `UPDATE` set, writes it.
#[track_caller]
pub fn assert_generated(path: &str, content: &str) {
    if env::var_os("UPDATE").is_some() {
        fs::create_dir_all(repository(path).parent().unwrap()).unwrap();
        fs::write(repository(path), content).unwrap();
    }
    assert!(
        fs::read_to_string(repository(path)).is_ok_and(|stored| stored == content),
        "{path} is stale: run `make generate`"
    );
}

/// A component from tests/guests.
pub fn guest(name: &str) -> String {
    let path = repository(&format!("target/guests/{name}.wasm"));
    assert!(path.exists(), "{} is missing: run `make guests`", path.display());
    path.display().to_string()
}

/// A component's bytes with a custom section added: the same plugin under another digest, and as large as wanted.
pub fn with_padding(component: impl AsRef<Path>, length: usize) -> Vec<u8> {
    let (mut bytes, mut random) = (fs::read(component).unwrap(), fastrand::Rng::with_seed(length as u64));
    let size = (length + 2) as u32;
    bytes.push(0);
    bytes.extend((0..5).map(|group| (size >> (7 * group)) as u8 & 0x7f | if group < 4 { 0x80 } else { 0 }));
    bytes.extend([1, b'x']);
    bytes.extend((0..length).map(|_| random.u8(..)));
    bytes
}

/// The programs of a control plane. Every test that needs a cluster gets here, which is how `make check` tells.
pub fn binaries() -> Binaries {
    // scripts/without-cluster.sh looks for these words.
    assert!(env::var_os("OPERON_TEST_NO_CLUSTER").is_none(), "this test needs a cluster");
    installed_binaries()
}

/// For a test that uses it with no cluster.
pub fn offline_kubectl() -> Command {
    Command::new(installed_binaries().path("kubectl"))
}

fn installed_binaries() -> Binaries {
    let users = env::var_os("XDG_CACHE_HOME")
        .map_or_else(|| Path::new(&env::var_os("HOME").unwrap()).join(".cache"), PathBuf::from);
    let cache = env::var_os("OPERON_CACHE_DIR").map_or(users.join("operon"), PathBuf::from);
    Binaries::find(env::var_os("OPERON_KUBE_BIN").as_deref().map(Path::new), &cache)
        .unwrap_or_else(|error| panic!("{error}"))
}

/// `operon`, cut off from the user's own cluster and settings.
pub fn operon() -> Command {
    let mut command = Command::new(OPERON);
    command.env_clear().env("KUBECONFIG", "/nonexistent").env("OPERON_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Runs one of the scripts that install tools, and returns the folders that it prints.
pub fn tools(script: &str) -> String {
    let mut words = script.split(' ');
    Ran::of(Command::new(repository("scripts").join(words.next().unwrap())).args(words)).ok().trim().into()
}

/// The kubeconfig's user, with the field manager `test`.
pub async fn connect(kubeconfig: &Path) -> Api {
    Api::connect(operon_devcluster::config(kubeconfig).await.unwrap(), "test", PATIENCE).unwrap().with_manager("test")
}

/// A process that is killed when its test ends.
pub struct Running(pub std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// What a finished command printed.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let program = command.get_program().to_owned();
        Self::from(
            command.output().unwrap_or_else(|error| {
                panic!("can't run {program:?}: {error}. `make test` installs what the tests need")
            }),
        )
    }

    /// Off the async threads, which a proxy or the simulated node may need meanwhile.
    pub async fn aside(mut command: Command) -> Self {
        tokio::task::spawn_blocking(move || Self::of(&mut command)).await.unwrap()
    }

    pub fn with_stdin(command: &mut Command, input: &[u8]) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        std::io::Write::write_all(&mut file, input).unwrap();
        std::io::Seek::rewind(&mut file).unwrap();
        Self::of(command.stdin(Stdio::from(file)))
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn failed(self) -> String {
        assert!(self.code.is_some_and(|code| code != 0 && code != 101), "{self:?}");
        self.stderr
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` isn't in: {text}");
    }
}

/// Waits until `look` gives `Ok`. Its last `Err` says what was seen instead.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match look().await {
            Ok(found) => return found,
            Err(seen) => assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}; last saw: {seen}"),
        }
        tokio::time::sleep((started.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(500))).await;
    }
}

/// `Ok` if the value passes, for [`eventually`].
pub fn when<T: std::fmt::Debug>(value: T, passes: impl FnOnce(&T) -> bool) -> Result<T, String> {
    if passes(&value) { Ok(value) } else { Err(format!("{value:?}")) }
}

/// Gives something that mustn't happen the time to.
pub async fn let_pass(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

pub struct World {
    pub cluster: Plane,
    /// The administrator, with the field manager `test`.
    pub api: Api,
    audit: audit::Beginning,
    scratch: TempDir,
}

impl World {
    /// A new API server with nothing of Operon in it, and no controllers. No other scenario has it, before or after.
    pub async fn bare() -> Self {
        Self::on(Plane::own().await).await
    }

    /// After `operon setup`, with no host yet.
    pub async fn new() -> Self {
        Self::on(Plane::shared().await).await
    }

    async fn on(cluster: Plane) -> Self {
        failure::remember_panics();
        let (api, audit) = (connect(&cluster.kubeconfig()).await, audit::Beginning::now(&cluster));
        Self { cluster, api, audit, scratch: tempfile::tempdir().unwrap() }
    }

    /// With a host that serves DotnetApp.
    pub async fn serving(flags: &[&str]) -> (Self, Host) {
        let world = Self::new().await;
        let host = world.host(flags).await;
        world.plugin_becomes("dotnetapp", "Serving").await;
        (world, host)
    }

    /// As [`World::serving`], with the host behind a proxy.
    pub async fn proxied(flags: &[&str]) -> (Self, Host, Proxy) {
        let world = Self::new().await;
        let proxy = Proxy::start(&world).await;
        let host = world.host_behind(&proxy, flags).await;
        world.plugin_becomes("dotnetapp", "Serving").await;
        (world, host, proxy)
    }

    /// Starts the controller manager and the simulated node.
    pub async fn run_pods(&mut self) {
        self.cluster.start_controllers().await.unwrap_or_else(|error| panic!("{error}"));
    }

    pub async fn operon(&self, args: &[&str]) -> Ran {
        let mut command = operon();
        command.args(args).env("KUBECONFIG", self.cluster.kubeconfig()).env("HOME", self.scratch.path());
        Ran::aside(command).await
    }

    pub async fn kubectl(&self, args: &[&str]) -> Ran {
        let mut command = Command::new(self.cluster.binaries().path("kubectl"));
        command.args(args).env_clear().env("HOME", self.scratch.path()).env("KUBECONFIG", self.cluster.kubeconfig());
        command.env("PATH", env::var_os("PATH").unwrap());
        Ran::aside(command).await
    }

    /// Runs oras or cosign in the scratch folder, which is its home too. No word of `line` has a space in it.
    pub async fn tool(&self, line: &str) -> Ran {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.scratch.path()).env_clear().env("PATH", env::var_os("PATH").unwrap());
        command.env("HOME", self.scratch.path()).env("COSIGN_PASSWORD", "").env("SSL_CERT_FILE", self.path("ca.pem"));
        Ran::aside(command).await
    }

    pub fn path(&self, name: &str) -> String {
        self.scratch.path().join(name).display().to_string()
    }

    /// Runs a kubectl command that has no spaces within its words, and must succeed.
    pub async fn k(&self, line: &str) -> String {
        self.kubectl(&line.split(' ').collect::<Vec<_>>()).await.ok()
    }

    /// Writes a scratch file, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    pub async fn install(&self, plugin: &str, config: Value, flags: &[&str]) -> Ran {
        let config = self.file("config.json", config.to_string());
        self.operon(&[&["install", plugin, "--config", &config, "--timeout", "90s"], flags].concat()).await
    }

    pub async fn install_puppet(&self, config: Value) {
        self.install(&guest("puppet"), config, &["--wait"]).await.ok();
    }

    pub async fn apply(&self, object: &Value) -> Value {
        self.api
            .apply(&kind_of(object), object)
            .await
            .unwrap_or_else(|error| panic!("{}: {error}", Name::of(object)))
            .value()
    }

    pub async fn patch(&self, kind: &Kind, name: &str, patch: Value) -> Value {
        self.api
            .merge(kind, &locate(kind, name), &patch)
            .await
            .unwrap_or_else(|error| panic!("{name}: {error}"))
            .value()
    }

    /// `name` may be `namespace/name`; the namespace is otherwise `default`. An object that is absent is null.
    pub async fn get(&self, kind: &Kind, name: &str) -> Value {
        self.api.get(kind, &locate(kind, name)).await.unwrap().map(|object| object.value()).unwrap_or_default()
    }

    pub async fn list(&self, kind: &Kind, labels: &str) -> Vec<Value> {
        self.api.list(kind, &Filter::labelled("", labels)).await.unwrap().iter().map(|object| object.value()).collect()
    }

    /// Asks for the deletion, and doesn't wait for it.
    pub async fn delete(&self, kind: &Kind, name: &str) {
        eventually("the deletion to be accepted", async || {
            let object = self
                .api
                .get(kind, &locate(kind, name))
                .await
                .unwrap()
                .unwrap_or_else(|| panic!("there is no {} {name}", kind.name));
            self.api.delete(kind, &object).await.map_err(|error| error.to_string())
        })
        .await;
    }

    pub async fn until(&self, kind: &Kind, name: &str, passes: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} {name}", kind.name), async || {
            let object = self.get(kind, name).await;
            if passes(&object) { Ok(object) } else { Err(object.to_string()) }
        })
        .await
    }

    pub async fn exists(&self, kind: &Kind, name: &str) -> Value {
        self.until(kind, name, Value::is_object).await
    }

    pub async fn goes(&self, kind: &Kind, name: &str) {
        self.until(kind, name, Value::is_null).await;
    }

    pub async fn established(&self, crd: &str) {
        self.until(&Kind::CRD, crd, |crd| condition(crd, "Established")["status"] == "True").await;
    }

    /// Waits until the object has been made anew.
    pub async fn returns(&self, kind: &Kind, old: &Value) -> Value {
        self.until(kind, &Name::of(old).to_string(), |new| new.is_object() && uid(new) != uid(old)).await
    }

    /// Waits for the Ready condition to give this reason about the current spec, and returns its message.
    pub async fn becomes(&self, kind: &Kind, name: &str, reason: &str) -> String {
        let object = self
            .until(kind, name, |object| is_observed(object) && condition(object, "Ready")["reason"] == reason)
            .await;
        text(&condition(&object, "Ready")["message"]).into()
    }

    pub async fn plugin_becomes(&self, name: &str, reason: &str) -> String {
        self.becomes(&Kind::PLUGIN, name, reason).await
    }

    /// Creates or changes an app, and waits until the host has acted on it.
    pub async fn app(&self, name: &str, spec: Value) -> Value {
        self.apply(&app(name, spec)).await;
        self.until(&APP, name, is_observed).await
    }

    /// Creates or changes a puppet, and returns the message that comes with `reason`.
    pub async fn puppet(&self, name: &str, spec: Value, reason: &str) -> String {
        self.apply(&puppet(name, spec)).await;
        self.becomes(&PUPPET, name, reason).await
    }

    /// Every entry, from all of the catalog's ConfigMaps.
    pub async fn catalog(&self) -> serde_json::Map<String, Value> {
        let shards = self.list(&Kind::CONFIG_MAP, "operon.dev/catalog=true").await;
        shards.iter().flat_map(|shard| shard["data"].as_object().cloned().unwrap_or_default()).collect()
    }

    pub async fn catalog_becomes(&self, keys: &[&str]) {
        eventually("the catalog", async || when(self.catalog().await, |catalog| catalog.keys().eq(keys))).await;
    }

    /// Has an admission policy say "not today" to an operation, unless `allowed` holds. It takes a moment to apply.
    pub async fn restrict(&self, name: &str, (resource, operation): (&str, &str), allowed: &str) {
        let (api_version, metadata) = ("admissionregistration.k8s.io/v1", json!({ "name": name }));
        let rule =
            json!({ "apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": [operation] });
        let validation = json!({ "expression": allowed, "message": "not today" });
        let policy = json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [validation] });
        let binding = json!({ "policyName": name, "validationActions": ["Deny"] });
        for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
            self.apply(&json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec })).await;
        }
    }

    /// Waits for an Event with this reason about the object of this name, and returns its message.
    pub async fn event(&self, about: &str, reason: &str) -> String {
        eventually(&format!("a {reason} Event"), async || {
            let events = self.list(&Kind::EVENT, "").await;
            let found =
                events.iter().find(|event| event["involvedObject"]["name"] == about && event["reason"] == reason);
            found.map(|event| text(&event["message"]).into()).ok_or_else(|| format!("{} others", events.len()))
        })
        .await
    }
}

impl Drop for World {
    /// A failed scenario shows the logs of its own hosts, and no earlier scenario's.
    fn drop(&mut self) {
        for file in fs::read_dir(self.cluster.dir()).into_iter().flatten().flatten() {
            let name = file.file_name();
            if let Some(host) = name.to_str().and_then(|name| name.strip_suffix(".log"))
                && host.starts_with("host")
            {
                if std::thread::panicking() {
                    eprintln!("--- {host}\n{}", self.cluster.log_tail(host));
                }
                let _ = fs::remove_file(file.path());
            }
        }
        if std::thread::panicking() {
            failure::repeat();
        }
    }
}

fn locate(kind: &Kind, name: &str) -> Name {
    let (namespace, name) = name.split_once('/').unwrap_or((if kind.namespaced { "default" } else { "" }, name));
    Name::new(namespace, name)
}
