//! Answers queries from memory, in the namespaces where something is going on.
//!
//! A mirror is one kind in one namespace, as it was at some moment of that kind's history. It never goes back, and
//! never lacks a write that this process has made or heard of. It may lack anyone else's, so a step that can't
//! afford that calls [`View::confirm`](crate::engine::View::confirm).

mod contents;
mod debt;
mod feed;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::timeout;

use self::contents::Contents;
pub use self::debt::Debt;
use super::Cluster;
use crate::engine::request::{Answer, Query, Stamp};
use crate::object::Kind;

/// A watch that is further behind a write than this is slower than reading afresh.
const LONGEST_LAG: Duration = Duration::from_millis(250);

/// A kind in one namespace, or in all.
type Place = (Option<String>, Kind);

/// All the mirrors of one process.
#[derive(Clone)]
pub struct Mirrors(Arc<Shared>);

struct Shared {
    /// A watch keeps its connection. If it took one from the others, their next request would wait for a new one.
    watcher: kube::Client,
    all: Mutex<HashMap<Place, Mirror>>,
    change: Notify,
}

struct Mirror {
    state: State,
    /// What it has to show before it may answer.
    debts: Vec<Debt>,
    feed: AbortHandle,
}

enum State {
    Filling,
    Filled(Contents),
    /// It is too large, lags or can't be watched, so the kind is read afresh for now.
    Useless,
}

struct Discarded;

impl Drop for Mirror {
    fn drop(&mut self) {
        self.feed.abort();
    }
}

impl Mirror {
    fn contents(&self) -> Option<&Contents> {
        if let State::Filled(contents) = &self.state { Some(contents) } else { None }
    }
}

/// Where an object is mirrored.
fn places(namespace: &str, kind: Kind) -> [Place; 2] {
    [(Some(namespace.into()), kind), (None, kind)]
}

fn place_of(namespace: &str, query: &Query) -> Option<Place> {
    let [here, everywhere] = places(namespace, query.kind().filter(|kind| kind.is_namespaced())?);
    match query {
        Query::Pods(_) | Query::PodsWithAffinity => Some(here),
        _ if here.1 == Kind::Pod => None,
        Query::Get(..) | Query::List(..) | Query::Outlines(_) => Some(here),
        Query::OutlinesEverywhere(_) => Some(everywhere),
        _ => None,
    }
}

impl Mirrors {
    pub fn new(watcher: kube::Client) -> Self {
        Self(Arc::new(Shared { watcher, all: Mutex::default(), change: Notify::new() }))
    }

    fn all(&self) -> MutexGuard<'_, HashMap<Place, Mirror>> {
        self.0.all.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks again after each change to any mirror.
    async fn until<T>(&self, look: impl Fn(&HashMap<Place, Mirror>) -> Option<T>) -> T {
        loop {
            let mut change = pin!(self.0.change.notified());
            change.as_mut().enable();
            if let Some(found) = look(&self.all()) {
                return found;
            }
            change.await;
        }
    }

    /// Something has happened that these mirrors may lack, and we can't say what.
    pub fn discard(&self, is_in_doubt: impl Fn(&Place) -> bool) {
        self.all().retain(|place, _| !is_in_doubt(place));
        self.0.change.notify_waiters();
    }

    /// From now on, no answer lacks this.
    pub fn charge(&self, namespace: &str, kind: Kind, debt: Debt) {
        #[cfg(test)]
        if crate::testing::skips("debts") {
            return;
        }
        let mut all = self.all();
        for place in places(namespace, kind) {
            let Some(Mirror { state, debts, .. }) = all.get_mut(&place) else { continue };
            debts.push(debt);
            match state {
                State::Filling => {}
                State::Filled(contents) => debts.retain(|debt| !contents.shows(debt)),
                State::Useless => debts.clear(),
            }
        }
    }

    pub fn hear_of(&self, namespace: &str, kind: Kind, version: &str) {
        self.charge(namespace, kind, Debt::Version(version.parse().unwrap_or_default()));
    }

    pub(super) fn has(&self, namespace: &str, kind: Kind) -> bool {
        self.all().contains_key(&(Some(namespace.into()), kind))
    }

    /// `None` if the query has to go to the API server.
    pub(super) async fn answer(&self, cluster: &Cluster, query: &Query) -> Option<Answer> {
        let place = place_of(&cluster.namespace, query)?;
        loop {
            let debts = self.until_filled(cluster, &place).await;
            let is_ready = |contents: &Contents| debts.iter().all(|debt| contents.shows(debt));
            let caught_up = self.until(|all| match all.get(&place).map(|mirror| &mirror.state) {
                Some(State::Filled(contents)) => {
                    is_ready(contents).then(|| Ok(contents.answer(query, &cluster.pool)))
                }
                Some(State::Useless) => Some(Ok(None)),
                Some(State::Filling) | None => Some(Err(Discarded)),
            });
            let Ok(answer) = timeout(LONGEST_LAG, caught_up).await.unwrap_or(Ok(None)) else { continue };
            if let Some(mirror) = self.all().get_mut(&place).filter(|_| answer.is_none()) {
                // It would be older than the read that follows.
                mirror.state = State::Useless;
                self.0.change.notify_waiters();
            }
            return answer;
        }
    }

    /// Makes the mirror if there is none, and returns its debts.
    async fn until_filled(&self, cluster: &Cluster, place: &Place) -> Vec<Debt> {
        self.all().entry(place.clone()).or_insert_with(|| {
            // A ticket that outlived its pass would hold up the line.
            let cluster = Cluster { ticket: None, ..cluster.clone() };
            let feed = tokio::spawn(feed::run(self.clone(), cluster, place.clone())).abort_handle();
            Mirror { state: State::Filling, debts: Vec::new(), feed }
        });
        let debts = self.until(|all| match all.get(place) {
            Some(Mirror { state: State::Filling, .. }) => None,
            mirror => Some(mirror.map(|mirror| mirror.debts.clone()).unwrap_or_default()),
        });
        debts.await
    }

    /// Passes once one of these queries has another answer. `None` as soon as one has no mirror.
    pub(in crate::engine) async fn until_changed(
        &self,
        namespace: &str,
        seen: &[(&Query, Stamp)],
    ) -> Option<()> {
        let has_changed = |all: &HashMap<Place, Mirror>| {
            let mut has_changed = false;
            for (query, stamp) in seen {
                let contents = all.get(&place_of(namespace, query)?)?.contents()?;
                has_changed |= contents.stamp(query) != *stamp;
            }
            Some(has_changed)
        };
        self.until(|all| has_changed(all).map_or(Some(None), |has_changed| has_changed.then_some(Some(()))))
            .await
    }
}
