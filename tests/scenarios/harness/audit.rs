//! The API server's own record of what the hosts wrote.

use std::{fs, path::Path};

use jiff::Timestamp;

use super::{Value, World, json, let_pass, text};

pub fn flags(dir: &Path) -> Vec<String> {
    let (users, verbs) = (["system:serviceaccount:operon-system:operon"], ["create", "update", "patch", "delete"]);
    let leases = json!([{ "group": "coordination.k8s.io", "resources": ["leases"] }]);
    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            { "level": "Request", "users": users, "verbs": verbs, "resources": leases },
            { "level": "Metadata", "users": users, "verbs": verbs },
        ],
    });
    let path = dir.join("audit-policy.json");
    fs::write(&path, policy.to_string()).unwrap();
    vec![
        format!("--audit-policy-file={}", path.display()),
        "--audit-log-path=audit.jsonl".into(),
        "--audit-log-maxsize=0".into(),
    ]
}

#[derive(Debug, Clone)]
pub struct Write {
    pub verb: String,
    /// With its subresource, as `dotnetapps/status`.
    pub resource: String,
    pub name: String,
    pub code: u64,
    /// The ServiceAccount that the host acted as.
    pub account: String,
    /// The host's identity.
    pub host: String,
    pub is_dry_run: bool,
    pub received: Timestamp,
    /// Of a Lease only.
    pub body: Value,
}

impl Write {
    pub fn succeeded(&self) -> bool {
        self.code < 300 && !self.is_dry_run
    }

    pub fn is_to_child(&self) -> bool {
        self.account.starts_with("plugin-")
            && ["deployments", "services", "configmaps", "secrets"].contains(&self.resource.as_str())
    }
}

impl World {
    /// Every write that a host has sent, the Lease's too.
    pub fn audit(&self) -> Vec<Write> {
        let log = fs::read_to_string(self.cluster.dir().join("audit.jsonl")).unwrap_or_default();
        // A killed API server may leave half a line.
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let write = |entry: Value| {
            let (target, user) = (&entry["objectRef"], entry.get("impersonatedUser").unwrap_or(&entry["user"]));
            Write {
                verb: text(&entry["verb"]).into(),
                resource: format!("{}/{}", text(&target["resource"]), text(&target["subresource"]))
                    .trim_end_matches('/')
                    .into(),
                name: text(&target["name"]).into(),
                code: entry["responseStatus"]["code"].as_u64().unwrap_or(0),
                account: text(&user["username"]).rsplit(':').next().unwrap().into(),
                host: text(&entry["userAgent"]).split(['(', ')']).nth(1).unwrap().into(),
                is_dry_run: text(&entry["requestURI"]).contains("dryRun"),
                received: text(&entry["requestReceivedTimestamp"]).parse().unwrap(),
                body: entry["requestObject"].clone(),
            }
        };
        entries.map(write).collect()
    }

    /// The writes since a moment, but for the Lease's.
    pub fn writes_since(&self, moment: Timestamp) -> Vec<Write> {
        self.audit().into_iter().filter(|write| write.received >= moment && write.resource != "leases").collect()
    }

    /// Waits until the hosts have stopped writing, and returns that moment.
    pub async fn settled(&self) -> Timestamp {
        for _ in 0..30 {
            let moment = Timestamp::now();
            let_pass(1.5).await;
            if self.writes_since(moment).is_empty() {
                return moment;
            }
        }
        panic!(
            "the writes never stop: {:#?}",
            self.writes_since(Timestamp::now() - jiff::SignedDuration::from_secs(2))
        );
    }

    #[track_caller]
    pub fn assert_no_writes_since(&self, moment: Timestamp) {
        let writes = self.writes_since(moment);
        assert!(writes.is_empty(), "{writes:#?}");
    }

    #[track_caller]
    pub fn assert_no_child_writes_since(&self, moment: Timestamp) {
        let writes: Vec<_> =
            self.writes_since(moment).into_iter().filter(|write| write.is_to_child() && !write.is_dry_run).collect();
        assert!(writes.is_empty(), "{writes:#?}");
    }
}
