//! Stands between a host and the real API server, and makes things go wrong.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{net::TcpListener, sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{World, eventually, json, when};

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Delay(Duration),
    /// Keeps the request back until the rule is lifted.
    Hold,
    /// Closes the connection. Open watches are closed too.
    Drop,
    /// Keeps the connection open and never says another word, even after the rule is lifted. Open watches too.
    Silence,
    /// Keeps a watch's events back until the rule is lifted.
    Lag,
    /// Answers a new watch with 410, as when its version has been compacted away.
    Expire,
    /// Answers with this status. A 429 asks for a wait of two seconds.
    Refuse(u16),
    /// Passes the request on, then closes the connection in place of the answer.
    LoseReply,
}

/// A request that reached the proxy.
#[derive(Debug, Clone)]
pub struct Seen {
    /// As `PATCH /api/v1/…`, with `WATCH` for the method of a watch.
    pub line: String,
    pub at: Timestamp,
    pub is_for_metadata: bool,
}

struct Rule {
    id: u64,
    words: Vec<String>,
    fault: Fault,
    /// How many more requests it takes.
    left: usize,
    /// The share of requests that it takes.
    chance: f64,
}

impl Rule {
    /// A word that starts with `!` must be absent.
    fn matches(&self, line: &str) -> bool {
        self.words
            .iter()
            .all(|word| word.strip_prefix('!').map_or_else(|| line.contains(word), |absent| !line.contains(absent)))
    }
}

struct Shared {
    rules: watch::Sender<Vec<Rule>>,
    seen: Mutex<Vec<Seen>>,
    hits: Mutex<Vec<u64>>,
    random: Mutex<fastrand::Rng>,
    upstream: kube::Client,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    _server: JoinSet<()>,
}

/// The fault lasts until this is dropped.
#[must_use]
pub struct Injected {
    id: u64,
    shared: Arc<Shared>,
}

impl Injected {
    pub fn hits(&self) -> usize {
        self.shared.hits.lock().iter().filter(|id| **id == self.id).count()
    }

    pub async fn is_hit(&self) {
        eventually("a request to meet the fault", async || when(self.hits(), |hits| *hits > 0)).await;
    }
}

impl Drop for Injected {
    fn drop(&mut self) {
        self.shared.rules.send_modify(|rules| rules.retain(|rule| rule.id != self.id));
    }
}

impl Proxy {
    pub async fn start(world: &World) -> Self {
        // With no credentials of its own, so that each request keeps the host's.
        let mut config = operon_devcluster::config(&world.cluster.kubeconfig()).await.unwrap();
        (config.auth_info, config.default_retry) = (Default::default(), false);
        let shared = Arc::new(Shared {
            rules: watch::Sender::new(Vec::new()),
            seen: Mutex::default(),
            hits: Mutex::default(),
            random: Mutex::new(fastrand::Rng::with_seed(1)),
            upstream: config.try_into().unwrap(),
        });
        let state = shared.clone();
        let (url, server) = serve_tls(world, move |request| state.clone().handle(request)).await;
        Self { url, shared, _server: server }
    }

    /// Applies to each request whose line has all of these words.
    pub fn inject(&self, words: &str, fault: Fault) -> Injected {
        self.add(words, fault, usize::MAX, 1.0)
    }

    pub fn inject_once(&self, words: &str, fault: Fault) -> Injected {
        self.add(words, fault, 1, 1.0)
    }

    pub fn inject_by_chance(&self, words: &str, fault: Fault, chance: f64) -> Injected {
        self.add(words, fault, usize::MAX, chance)
    }

    fn add(&self, words: &str, fault: Fault, left: usize, chance: f64) -> Injected {
        let (id, words) = (fastrand::u64(..), words.split_whitespace().map(String::from).collect());
        self.shared.rules.send_modify(|rules| rules.push(Rule { id, words, fault, left, chance }));
        Injected { id, shared: self.shared.clone() }
    }

    /// The requests so far whose lines have all of these words.
    pub fn seen(&self, words: &str) -> Vec<Seen> {
        let filter = Rule {
            id: 0,
            words: words.split_whitespace().map(String::from).collect(),
            fault: Fault::Drop,
            left: 0,
            chance: 0.0,
        };
        self.shared.seen.lock().iter().filter(|seen| filter.matches(&seen.line)).cloned().collect()
    }
}

impl Shared {
    async fn handle(self: Arc<Self>, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        let line = format!("{} {}", if is_watch { "WATCH" } else { request.method().as_str() }, request.uri());
        let is_for_metadata = format!("{:?}", request.headers().get("accept")).contains("PartialObjectMetadata");
        self.seen.lock().push(Seen { line: line.clone(), at: Timestamp::now(), is_for_metadata });
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await.map_err(io::Error::other)?.to_bytes().into());

        let chosen = self.choose(&line);
        match chosen {
            Some((_, Fault::Delay(delay))) => tokio::time::sleep(delay).await,
            Some((id, Fault::Hold)) => {
                drop(self.rules.subscribe().wait_for(|rules| rules.iter().all(|rule| rule.id != id)).await)
            }
            Some((_, Fault::Drop)) => return Err(io::Error::other("dropped")),
            Some((_, Fault::Silence)) => std::future::pending().await,
            Some((_, Fault::Expire)) => {
                return Ok(answer(200, format!("{}\n", json!({ "type": "ERROR", "object": status(410) }))));
            }
            Some((_, Fault::Refuse(code))) => return Ok(answer(code, status(code).to_string())),
            Some((_, Fault::Lag | Fault::LoseReply)) | None => {}
        }
        let response = self.upstream.send(request).await.map_err(io::Error::other)?;
        if matches!(chosen, Some((_, Fault::LoseReply))) {
            return Err(io::Error::other("the reply is lost"));
        }
        Ok(response.map(|body| match is_watch {
            true => self.relay(line, body),
            false => body.map_err(io::Error::other).boxed_unsync(),
        }))
    }

    fn choose(&self, line: &str) -> Option<(u64, Fault)> {
        let mut chosen = None;
        self.rules.send_if_modified(|rules| {
            let takes =
                |rule: &&mut Rule| rule.left > 0 && rule.matches(line) && self.random.lock().f64() < rule.chance;
            if let Some(rule) = rules.iter_mut().find(takes) {
                rule.left -= 1;
                chosen = Some((rule.id, rule.fault));
            }
            false
        });
        self.hits.lock().extend(chosen.map(|(id, _)| id));
        chosen
    }

    /// Passes a watch's events on, under whichever rules hold as each arrives.
    fn relay(self: Arc<Self>, line: String, body: kube::client::Body) -> Body {
        let events = stream::unfold(
            (body.into_data_stream(), self.rules.subscribe()),
            move |(mut upstream, mut rules)| {
                let (shared, line) = (self.clone(), line.clone());
                async move {
                    let mut next = None;
                    loop {
                        let affects = |rule: &&Rule| {
                            rule.chance >= 1.0
                                && matches!(rule.fault, Fault::Drop | Fault::Silence | Fault::Lag)
                                && rule.matches(&line)
                        };
                        let rule = rules.borrow_and_update().iter().find(affects).map(|rule| (rule.id, rule.fault));
                        shared.hits.lock().extend(rule.map(|(id, _)| id));
                        match (rule.map(|(_, fault)| fault), next.take()) {
                            (Some(Fault::Drop), _) => {
                                return Some((Err(io::Error::other("dropped")), (upstream, rules)));
                            }
                            (Some(Fault::Silence), _) => std::future::pending().await,
                            (Some(_), kept) => {
                                next = kept;
                                rules.changed().await.ok()?;
                            }
                            (None, Some(event)) => return Some((event, (upstream, rules))),
                            (None, None) => tokio::select! {
                                event = upstream.next() => next = Some(event?.map(Frame::data).map_err(io::Error::other)),
                                _ = rules.changed() => {}
                            },
                        }
                    }
                }
            },
        );
        StreamBody::new(events).boxed_unsync()
    }
}

fn status(code: u16) -> serde_json::Value {
    json!({ "kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": format!("the proxy says {code}") })
}

pub fn answer(code: u16, json: String) -> Response<Body> {
    let response = Response::builder().status(code).header("content-type", "application/json");
    let response = if code == 429 { response.header("retry-after", "2") } else { response };
    response.body(Full::new(json.into()).map_err(io::Error::other).boxed_unsync()).unwrap()
}

/// An HTTPS server on loopback with the cluster's certificate. It runs until the returned set is dropped.
pub async fn serve_tls<F>(
    world: &World,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) -> (String, JoinSet<()>)
where
    F: Future<Output = io::Result<Response<Body>>> + Send + 'static,
{
    let credentials = world.cluster.credentials();
    let chain = vec![CertificateDer::from_pem_slice(credentials.server_certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(credentials.server_key.as_bytes()).unwrap();
    #[expect(deprecated, reason = "kube uses this provider too")]
    let settings = rustls::ServerConfig::builder().with_no_client_auth();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(settings.with_single_cert(chain, key).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, mut server) = (format!("https://{}", listener.local_addr().unwrap()), JoinSet::new());
    server.spawn(async move {
        let closed = CancellationToken::new();
        let _close_with_the_server = closed.clone().drop_guard();
        while let Ok((stream, _)) = listener.accept().await {
            let (tls, handle) = (tls.clone(), handle.clone());
            tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
                stream.set_nodelay(true)?;
                let connection = TokioIo::new(tls.accept(stream).await?);
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(connection, hyper::service::service_fn(handle))
                    .await
                    .map_err(io::Error::other)
            }));
        }
    });
    (url, server)
}
