//! The requests to the API server.

mod config_maps;
mod discover;
mod execute;
mod fence;
mod heavy;
mod mirror;
mod observe;
mod page;

use std::time::Duration;

use http::Method;
use tokio::time::Instant;

pub use discover::{Cache, SOURCES, split_resource};
pub use fence::Fence;
pub use mirror::{Debt, Mirrors};

use super::request::Refusal;
use super::store::Store;
use crate::object::{Kind, Pool};

const REQUEST_DEADLINE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const PERSISTENCE: Duration = Duration::from_millis(500);
const DRY_RUN: &str = "&dryRun=All";
/// Requests of one batch in flight at once.
const WIDTH: usize = 32;
const JSON: &str = "application/json";
pub(super) const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub(super) const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// One namespace of a cluster.
#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    pub namespace: String,
    pub store: Store,
    pub fence: Fence,
    pub cache: Cache,
    pub pool: Pool,
    /// With `None`, a large object is read out of turn.
    pub ticket: Option<heavy::Ticket>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The object changed, appeared or went since it was read. Reading again is the cure.
    #[error("{}", .0.message)]
    Stale(Refusal),
    #[error("{}", .0.message)]
    Refused(Refusal),
    /// The server or the network failed, and the write may or may not have landed.
    #[error("{0}")]
    Unavailable(String),
}

impl Failure {
    /// As the metrics name it.
    pub fn kind(&self) -> &'static str {
        match self {
            Failure::Stale(_) => "conflict",
            Failure::Refused(_) => "refused",
            Failure::Unavailable(_) => "unavailable",
        }
    }

    /// The request that failed, without the server's words, which may differ each time.
    pub fn attempt(&self) -> String {
        self.to_string().split(" failed: ").next().unwrap_or_default().into()
    }

    /// Says which request the server failed. `attempt` completes "a request to ...".
    fn of(self, attempt: &impl std::fmt::Display) -> Self {
        match self {
            Failure::Unavailable(why) => {
                Failure::Unavailable(format!("a request to {attempt} failed: {why}"))
            }
            other => other,
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            return Failure::Unavailable(format!("can't reach the cluster: {}", root_cause(&error)));
        };
        let refusal = Refusal { code: status.code, message: status.message.clone() };
        match status.code {
            404 | 409 | 410 => Failure::Stale(refusal),
            422 if refusal.message.contains("metadata.uid") => {
                Failure::Stale(Refusal { code: 409, ..refusal })
            }
            401 | 408 | 429 | 500.. => {
                Failure::Unavailable(format!("the API server answered {}: {}", refusal.code, refusal.message))
            }
            _ => Failure::Refused(refusal),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Failure::Unavailable(format!("the API server's answer can't be read: {error}"))
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Gives a call to the API server its deadline. kube sets none.
pub async fn timed<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let late = |_| Failure::Unavailable(format!("the API server gave no answer in {REQUEST_DEADLINE:?}"));
    Ok(tokio::time::timeout(REQUEST_DEADLINE, call).await.map_err(late)??)
}

/// For a call that is safe to repeat. One that has failed slowly is not repeated.
pub async fn persistently<T, F: Future<Output = Result<T, Failure>>>(
    call: impl Fn() -> F,
) -> Result<T, Failure> {
    let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        match call().await {
            Err(Failure::Unavailable(_)) if began.elapsed() + pause < PERSISTENCE => {
                tokio::time::sleep(pause).await
            }
            answer => return answer,
        }
        pause *= 2;
    }
}

fn request(
    method: &Method,
    url: &str,
    [accept, content_type]: [&str; 2],
    body: String,
) -> Result<http::Request<Vec<u8>>, Failure> {
    let request = http::Request::builder().method(method).uri(url);
    let request = request.header("accept", accept).header("content-type", content_type);
    request
        .body(body.into_bytes())
        .map_err(|e| Failure::Refused(Refusal { code: 400, message: e.to_string() }))
}

impl Cluster {
    pub fn new(client: &kube::Client, namespace: &str) -> Self {
        Self {
            client: client.clone(),
            namespace: namespace.into(),
            store: Store::default(),
            fence: Fence::default(),
            cache: Cache::default(),
            pool: Pool::default(),
            ticket: None,
        }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub fn using(&self, store: Store) -> Self {
        Self { store, ..self.clone() }
    }

    /// This process has heard of that version of some object, so no later read may be older.
    pub fn note_version(&self, kind: Kind, version: &str) {
        self.cache.mirrors.iter().for_each(|mirrors| mirrors.hear_of(&self.namespace, kind, version));
    }

    /// Passes once this much JSON may be parsed.
    pub async fn admit(&self, bytes: usize) -> Result<(), Failure> {
        let Some(ticket) = &self.ticket else { return Ok(()) };
        ticket.admit(bytes).await
    }

    /// A request that changes nothing is tried again, so that one failure doesn't cost a step all its reads.
    async fn send(
        &self,
        method: Method,
        url: String,
        types: [&str; 2],
        body: String,
    ) -> Result<String, Failure> {
        let once = async |body| timed(self.client.request_text(request(&method, &url, types, body)?)).await;
        if method != Method::GET && !url.ends_with(DRY_RUN) {
            return once(body).await;
        }
        persistently(|| once(body.clone())).await
    }
}
