//! Wakes a waiting reconciler when something that it read changes.
//!
//! There is one metadata watch for each kind that somebody waits on, and nothing is cached. With
//! nobody waiting there is no watch, so an idle operator costs the same in any cluster.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use kube::core::{ObjectMeta, WatchEvent};
use serde::Deserialize;
use tokio::task::AbortHandle;

use super::{Failure, METADATA, METADATA_LIST, timed};
use crate::object::Kind;
use crate::plan::Query;

const WATCH_SECONDS: u64 = 280;
const RETRY: Duration = Duration::from_secs(1);
const RETRY_WHEN_REFUSED: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

pub struct Waker {
    client: kube::Client,
    scope: Option<String>,
    wakes: mpsc::UnboundedSender<Key>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    interests: HashMap<Key, Interest>,
    watches: HashMap<Kind, Watch>,
}

struct Watch(AbortHandle);

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[derive(Default)]
struct Interest {
    queries: Vec<Query>,
    /// Set once the reconciler has stopped: how long to gather changes before waking it.
    resting: Option<Duration>,
    changed: bool,
}

#[derive(Clone, Deserialize)]
struct Metadata {
    metadata: ObjectMeta,
}

fn kind_of(query: &Query) -> Option<Kind> {
    match query {
        Query::Get(kind, _)
        | Query::List(kind, _)
        | Query::Outlines(kind)
        | Query::OutlinesEverywhere(kind) => Some(*kind),
        Query::Pods(_) => Some(Kind::Pod),
        Query::DryRun(_) => None,
    }
}

fn concerns(query: &Query, namespace: &str, object: &ObjectMeta) -> bool {
    let here = object.namespace.as_deref() == Some(namespace);
    match query {
        Query::Get(_, name) => here && object.name.as_ref() == Some(name),
        Query::List(_, selector) | Query::Pods(selector) => {
            here && selector.matches(object.labels.as_ref().unwrap_or(&Default::default()))
        }
        Query::OutlinesEverywhere(_) => true,
        _ => here,
    }
}

impl Waker {
    pub fn new(client: kube::Client, scope: Option<String>) -> (Arc<Self>, mpsc::UnboundedReceiver<Key>) {
        let (wakes, receiver) = mpsc::unbounded();
        (Arc::new(Self { client, scope, wakes, state: Mutex::default() }), receiver)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The reconciler starts from an empty view.
    pub fn reset(&self, key: &Key) {
        self.state().interests.insert(key.clone(), Interest::default());
    }

    /// Called before the read, so that a change just after it is not missed.
    pub fn note(&self, key: &Key, queries: &[Query]) {
        let watchable = queries.iter().filter(|query| kind_of(query).is_some_and(Kind::is_namespaced));
        self.state().interests.entry(key.clone()).or_default().queries.extend(watchable.cloned());
    }

    /// The reconciler stops until something changes. Returns when to run again if nothing wakes it.
    pub fn rest(self: &Arc<Self>, key: &Key, gather: Duration, at_most: Duration) -> Duration {
        let State { interests, watches } = &mut *self.state();
        let interest = interests.entry(key.clone()).or_default();
        interest.resting = Some(gather);
        for kind in interest.queries.iter().filter_map(kind_of) {
            let watch =
                || watch(Arc::downgrade(self), self.client.clone(), kind, kind.path(self.scope.as_deref()));
            watches.entry(kind).or_insert_with(|| Watch(tokio::spawn(watch()).abort_handle()));
        }
        if interest.changed { gather.min(at_most) } else { at_most }
    }

    pub fn retain(&self, keep: impl Fn(&Key) -> bool) {
        let mut state = self.state();
        state.interests.retain(|key, _| keep(key));
        if state.interests.is_empty() {
            state.watches.clear();
        }
    }

    /// `None` stands for any object of the kind.
    fn changed(&self, kind: Kind, object: Option<&ObjectMeta>) {
        for (key, interest) in self.state().interests.iter_mut().filter(|(_, interest)| !interest.changed) {
            let mut queries = interest.queries.iter().filter(|query| kind_of(query) == Some(kind));
            interest.changed =
                queries.any(|query| object.is_none_or(|object| concerns(query, &key.namespace, object)));
            if let Some(gather) = interest.resting.filter(|_| interest.changed) {
                let (wakes, key) = (self.wakes.clone(), key.clone());
                tokio::spawn(async move {
                    tokio::time::sleep(gather).await;
                    wakes.unbounded_send(key).ok();
                });
            }
        }
    }
}

async fn watch(waker: Weak<Waker>, client: kube::Client, kind: Kind, path: String) {
    let changed =
        |object: Option<&ObjectMeta>| waker.upgrade().iter().for_each(|waker| waker.changed(kind, object));
    loop {
        let pause = match watch_from_now(&client, &path, changed).await {
            Ok(()) | Err(Failure::Unavailable(_)) => RETRY,
            Err(failure) => {
                tracing::debug!("can't watch {}: {failure}", kind.plural());
                RETRY_WHEN_REFUSED
            }
        };
        tokio::time::sleep(pause).await;
    }
}

async fn watch_from_now(
    client: &kube::Client,
    path: &str,
    changed: impl Fn(Option<&ObjectMeta>),
) -> Result<(), Failure> {
    let get = |query: String, accept: &str| {
        let request = http::Request::get(format!("{path}?{query}")).header("accept", accept).body(Vec::new());
        request.map_err(kube::Error::HttpError)
    };
    let list: Metadata = timed(client.request(get("limit=1".into(), METADATA_LIST)?)).await?;
    let version = list.metadata.resource_version.unwrap_or_default();
    let request =
        get(format!("watch=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}"), METADATA)?;
    // Whatever happened before this version has gone unseen.
    changed(None);
    let mut events = pin!(timed(client.request_events::<Metadata>(request)).await?);
    let silence = Duration::from_secs(WATCH_SECONDS + 10);
    while let Ok(event) = tokio::time::timeout(silence, events.next()).await {
        match event.transpose()? {
            Some(WatchEvent::Added(o) | WatchEvent::Modified(o) | WatchEvent::Deleted(o)) => {
                changed(Some(&o.metadata))
            }
            Some(WatchEvent::Bookmark(_)) => {}
            Some(WatchEvent::Error(_)) | None => break,
        }
    }
    Ok(())
}
