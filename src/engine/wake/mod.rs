//! Wakes a waiting reconciler when something that it read changes.
//!
//! There is one metadata watch for each kind that somebody waits on, and nothing is cached. With
//! nobody waiting there is no watch, so an idle operator costs the same in any cluster.

mod interest;

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use kube::core::{ObjectMeta, WatchEvent};
use serde::Deserialize;
use tokio::task::AbortHandle;

pub use self::interest::Heed;
use self::interest::{Event, Interest};
use super::cluster::{Cluster, Failure, METADATA, METADATA_LIST, SOURCES, timed};
use super::request::Query;
use super::store::Carrier;
use super::view::View;
use crate::object::Kind;

const WATCH_SECONDS: u64 = 280;
/// Discovery follows a change to a CRD within this time.
const DISCOVERY_LAG: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(1);
const RETRY_WHEN_REFUSED: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone)]
pub struct Waker(Arc<Shared>);

struct Shared {
    /// What it watches. An empty namespace stands for all.
    scope: Cluster,
    wakes: mpsc::UnboundedSender<Key>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    interests: BTreeMap<Key, Interest>,
    watches: HashMap<Kind, Watch>,
}

struct Watch(AbortHandle);

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[derive(Clone, Deserialize)]
struct Metadata {
    metadata: ObjectMeta,
}

impl Waker {
    pub fn new(scope: Cluster) -> (Self, mpsc::UnboundedReceiver<Key>) {
        let (wakes, receiver) = mpsc::unbounded();
        (Self(Arc::new(Shared { scope, wakes, state: Mutex::default() })), receiver)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The reconciler starts from an empty view.
    pub(super) fn reset(&self, key: &Key) {
        self.state().interests.insert(key.clone(), Interest::default());
    }

    /// Called before the read, so that a change just after it is not missed.
    pub(super) fn note(&self, key: &Key, queries: &[Query]) {
        self.state().interests.entry(key.clone()).or_default().note(queries);
    }

    /// The reconciler stops until something changes. If something already has, returns when to run again.
    pub(super) fn rest(&self, key: &Key, view: &View, heed: Heed, gather: Duration) -> Option<Duration> {
        let State { interests, watches } = &mut *self.state();
        let neighbours =
            interests.keys().filter(|other| other.namespace == key.namespace && *other != key).count();
        let interest = interests.entry(key.clone()).or_default();
        for kind in interest.kinds() {
            let Cluster { client, namespace, store, .. } = &self.0.scope;
            let scope = Some(namespace.as_str()).filter(|name| !name.is_empty());
            let Carrier { kind: carrier, prefix, .. } = store.carrier(kind);
            let watch = || watch(Arc::downgrade(&self.0), client.clone(), kind, carrier.path(scope), prefix);
            watches.entry(kind).or_insert_with(|| Watch(tokio::spawn(watch()).abort_handle()));
        }
        interest.rest(view, heed, gather, neighbours.try_into().unwrap_or(u32::MAX))
    }

    pub fn wake(&self, key: Key) {
        self.0.wakes.unbounded_send(key).ok();
    }

    pub fn retain(&self, keep: impl Fn(&Key) -> bool) {
        let mut state = self.state();
        state.interests.retain(|key, _| keep(key));
        if state.interests.is_empty() {
            state.watches.clear();
        }
    }

    fn tell(&self, kind: Kind, event: Event) {
        // A reconciler that was woken before its mirror had the change would rest again, and miss it.
        match (event, &self.0.scope.cache.mirrors) {
            (_, None) => {}
            (Event::Gap, Some(mirrors)) => mirrors.discard(|(_, other)| *other == kind),
            (Event::Written(object) | Event::Deleted(object), Some(mirrors)) => {
                let [namespace, version] =
                    [&object.namespace, &object.resource_version].map(Option::as_deref);
                mirrors.hear_of(namespace.unwrap_or_default(), kind, version.unwrap_or_default());
            }
        }
        for (key, interest) in &mut self.state().interests {
            if let Some(gather) = interest.hear(&key.namespace, kind, event) {
                let (wakes, key) = (self.0.wakes.clone(), key.clone());
                tokio::spawn(async move {
                    tokio::time::sleep(gather).await;
                    wakes.unbounded_send(key).ok();
                });
            }
        }
    }
}

async fn watch(waker: Weak<Shared>, client: kube::Client, kind: Kind, path: String, prefix: &str) {
    let tell = |event: Event| waker.upgrade().map(Waker).iter().for_each(|waker| waker.tell(kind, event));
    watch_for_good(&client, kind, (&path, prefix), tell, || {}).await;
}

/// Makes a cached directory as good as a fresh one, and reads it again before anyone has to wait for it.
pub async fn keep_directory_fresh(cluster: &Cluster) {
    let trust = &cluster.cache.trust;
    let watches = SOURCES.map(async |kind| {
        let tell = |event: Event| {
            let lag = if matches!(event, Event::Gap) { Duration::ZERO } else { DISCOVERY_LAG };
            trust.send_modify(|trust| {
                trust.watched.insert(kind);
                trust.valid_from = trust.valid_from.max(Some(tokio::time::Instant::now() + lag));
            });
        };
        let broke = || _ = trust.send_if_modified(|trust| trust.watched.remove(&kind));
        watch_for_good(&cluster.client, kind, (&kind.path(None), ""), tell, broke).await;
    });
    let read_ahead = async {
        let mut changes = trust.subscribe();
        while changes.changed().await.is_ok() {
            let valid_from = changes.borrow_and_update().valid_from;
            tokio::time::sleep_until(valid_from.unwrap_or_else(tokio::time::Instant::now)).await;
            cluster.directory().await.ok();
        }
    };
    tokio::join!(futures::future::join_all(watches), read_ahead);
}

async fn watch_for_good(
    client: &kube::Client,
    kind: Kind,
    source: (&str, &str),
    tell: impl Fn(Event),
    broke: impl Fn(),
) {
    loop {
        let pause = match watch_from_now(client, source, &tell).await {
            Ok(()) | Err(Failure::Unavailable(_)) => RETRY,
            Err(failure) => {
                tracing::debug!("can't watch {}: {failure}", kind.plural());
                RETRY_WHEN_REFUSED
            }
        };
        broke();
        tokio::time::sleep(pause).await;
    }
}

/// Tells of the objects at that path whose names have the prefix, without it.
async fn watch_from_now(
    client: &kube::Client,
    (path, prefix): (&str, &str),
    tell: impl Fn(Event),
) -> Result<(), Failure> {
    let get = |query: String, accept: &str| {
        let request = http::Request::get(format!("{path}?{query}")).header("accept", accept).body(Vec::new());
        request.map_err(kube::Error::HttpError)
    };
    let list: Metadata = timed(client.request(get("limit=1".into(), METADATA_LIST)?)).await?;
    let version = list.metadata.resource_version.unwrap_or_default();
    let request =
        get(format!("watch=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}"), METADATA)?;
    tell(Event::Gap);
    let mut events = pin!(timed(client.request_events::<Metadata>(request)).await?);
    let unprefixed = |Metadata { metadata }| {
        let name = metadata.name.as_ref()?.strip_prefix(prefix)?.into();
        Some(ObjectMeta { name: Some(name), ..metadata })
    };
    let silence = Duration::from_secs(WATCH_SECONDS + 10);
    while let Ok(event) = tokio::time::timeout(silence, events.next()).await {
        match event.transpose()? {
            Some(WatchEvent::Added(o) | WatchEvent::Modified(o)) => {
                unprefixed(o).iter().for_each(|o| tell(Event::Written(o)))
            }
            Some(WatchEvent::Deleted(o)) => unprefixed(o).iter().for_each(|o| tell(Event::Deleted(o))),
            Some(WatchEvent::Bookmark(_)) => {}
            Some(WatchEvent::Error(_)) | None => break,
        }
    }
    Ok(())
}
