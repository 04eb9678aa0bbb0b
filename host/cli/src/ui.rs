//! The dashboard's server: who may ask, and where each request goes.

mod editing;
mod fleet;
mod objects;
mod rollouts;

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use operon_controller::api;
use operon_core::{digest::Digest, json::text};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use self::fleet::Fleet;
use crate::cluster::Cluster;

const PAGE: &str = include_str!("ui/page/index.html");
const ASSETS: [(&str, &str); 9] = [
    ("/api.js", include_str!("ui/page/api.js")),
    ("/app.js", include_str!("ui/page/app.js")),
    ("/dom.js", include_str!("ui/page/dom.js")),
    ("/editor.js", include_str!("ui/page/editor.js")),
    ("/fleet.js", include_str!("ui/page/fleet.js")),
    ("/form.js", include_str!("ui/page/form.js")),
    ("/object.js", include_str!("ui/page/object.js")),
    ("/rollout.js", include_str!("ui/page/rollout.js")),
    ("/style.css", include_str!("ui/page/style.css")),
];
const POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'; base-uri 'none'; \
    require-trusted-types-for 'script'";

pub struct Dashboard {
    listener: TcpListener,
    site: Arc<Site>,
}

struct Site {
    cluster: Cluster,
    fleet: Fleet,
    address: SocketAddr,
    token: String,
    read_only: bool,
}

/// A request that is wrong, or that comes too late.
#[derive(Debug)]
struct Refusal(StatusCode, String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Refusal {}

impl Dashboard {
    pub async fn bind(mut cluster: Cluster, address: SocketAddr, read_only: bool) -> Result<Self> {
        let listener = TcpListener::bind(address).await.with_context(|| format!("can't listen on {address}"))?;
        let random = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new())
            .ok()
            .context("the system has no randomness")?;
        cluster.api = cluster.api.with_manager("operon-ui").writing_while(move || !read_only);
        let (token, fleet) = (Digest::of(random.expose()).hex()[..32].into(), Fleet::start(&cluster.api));
        Ok(Self {
            site: Arc::new(Site { cluster, fleet, address: listener.local_addr()?, token, read_only }),
            listener,
        })
    }

    pub fn address(&self) -> String {
        format!("http://{}/?token={}", self.site.address, self.site.token)
    }

    pub async fn serve(self) -> Result<()> {
        Ok(axum::serve(self.listener, Router::new().fallback(handle).with_state(self.site)).await?)
    }
}

async fn handle(State(site): State<Arc<Site>>, method: Method, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let asset = ASSETS.iter().find(|(path, _)| *path == uri.path());
    let (status, format, content) = match (site.admit(&uri, &headers, asset.is_none()), asset) {
        (Err(Refusal(status, why)), _) => (status, "text/plain", why),
        (_, Some((path, content))) => {
            (StatusCode::OK, if path.ends_with(".css") { "text/css" } else { "text/javascript" }, content.to_string())
        }
        _ if uri.path() == "/" => (StatusCode::OK, "text/html", PAGE.into()),
        _ if method != Method::POST => (StatusCode::NOT_FOUND, "text/plain", "There is no such page".into()),
        _ => {
            // Plugins compile and run in here, so each call has a thread of its own.
            let runtime = tokio::runtime::Handle::current();
            let call = move || runtime.block_on(async { site.call(uri.path(), &serde_json::from_slice(&body)?).await });
            let answer = tokio::task::spawn_blocking(call).await.unwrap_or_else(|panic| Err(panic.into()));
            let (status, answer) = answer.map_or_else(|error| failure(&error), |answer| (StatusCode::OK, answer));
            (status, "application/json", answer.to_string())
        }
    };
    let headers = [
        (header::CONTENT_TYPE, format!("{format}; charset=utf-8")),
        (header::CONTENT_SECURITY_POLICY, POLICY.into()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (header::REFERRER_POLICY, "same-origin".into()),
        (header::CACHE_CONTROL, "no-store".into()),
    ];
    (status, headers, content).into_response()
}

fn failure(error: &anyhow::Error) -> (StatusCode, Value) {
    let (status, causes) = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Refusal(status, _)), _) => (*status, &[][..]),
        (_, Some(api::Error::Rejected(rejection))) => {
            (rejection.code.try_into().unwrap_or(StatusCode::BAD_GATEWAY), &rejection.details.causes[..])
        }
        (_, Some(_)) => (StatusCode::BAD_GATEWAY, &[][..]),
        _ => (StatusCode::BAD_REQUEST, &[][..]),
    };
    let causes: Value = causes.iter().map(|cause| json!({ "field": cause.field, "message": cause.message })).collect();
    (status, json!({ "message": format!("{error:#}"), "causes": causes }))
}

/// A part of a page, or why it can't be shown.
fn part(outcome: Result<Value>) -> Value {
    outcome.map_or_else(|error| json!({ "problem": format!("{error:#}") }), |value| json!({ "value": value }))
}

impl Site {
    /// The Host keeps out a name that is pointed at loopback, and the Origin any other page. A cookie would be sent to
    /// every port of this machine, so the token travels in the address and then in a header.
    fn admit(&self, uri: &Uri, headers: &HeaderMap, needs_token: bool) -> Result<(), Refusal> {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(header::HOST).unwrap_or_default();
        let is_ours = [self.address.to_string(), format!("localhost:{}", self.address.port())]
            .iter()
            .any(|own| own == host || own.strip_suffix(":80") == Some(host));
        if !is_ours || header(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Err(Refusal(
                StatusCode::FORBIDDEN,
                "This is served only to its own page, at its own address".into(),
            ));
        }
        let given = match uri.path() {
            "/" => uri.query().and_then(|query| query.strip_prefix("token=")),
            _ => header(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")),
        };
        // Digests are compared, so that the time taken says nothing of the token.
        if needs_token && given.map(Digest::of) != Some(Digest::of(&self.token)) {
            return Err(Refusal(
                StatusCode::UNAUTHORIZED,
                "Open the address that `operon ui` printed, with its token".into(),
            ));
        }
        Ok(())
    }

    async fn call(&self, path: &str, asked: &Value) -> Result<Value> {
        let name = path.strip_prefix("/api/").unwrap_or_default();
        if self.read_only && ["save", "delete", "steer"].contains(&name) {
            return Err(Refusal(StatusCode::FORBIDDEN, "This dashboard is read-only".into()).into());
        }
        let plugin = text(&asked["plugin"]);
        match name {
            "fleet" => Ok(self.fleet.changes(asked["since"].as_u64().unwrap_or(0), self.read_only).await),
            "object" => self.object(plugin, asked).await,
            "schema" => Ok(self.fleet.crd(plugin)?.schema().clone()),
            "preview" => self.preview(plugin, asked).await,
            "save" => self.save(plugin, asked).await,
            "delete" => self.delete(plugin, asked).await,
            "rollout" => self.rollout(plugin).await,
            "diff" => self.diff(plugin).await,
            "steer" => self.steer(plugin, asked).await,
            _ => Err(Refusal(StatusCode::NOT_FOUND, "There is no such call".into()).into()),
        }
    }
}
