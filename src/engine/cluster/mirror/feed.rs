//! Fills a mirror with a list, and keeps it up with a watch.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::contents::{Contents, Entry};
use super::{Mirror, Mirrors, Place, State};
use crate::engine::cluster::heavy::HEAVY_BYTES;
use crate::engine::cluster::{Cluster, JSON, request, timed};
use crate::labels::Selector;
use crate::object::Kind;

/// After this a mirror goes, and the next query makes another. So a watch that hangs unnoticed misleads for no
/// longer, and an idle operator has none.
const LIFE: Duration = Duration::from_secs(10);
/// A query that waits for the list might have been answered sooner without it.
const LONGEST_LIST: Duration = Duration::from_secs(1);
const MOST_BYTES: usize = 4 << 20;
const MOST_BYTES_IN_ALL: usize = 12 << 20;
/// Each has a connection of its own.
const MOST_MIRRORS: usize = 200;

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// `None` for a large object. Passes take turns at those, which only a read from the API server sees to.
fn entry(kind: Kind, text: &str) -> Option<Entry> {
    (text.len() <= HEAVY_BYTES).then(|| Entry::parse(kind, text))?
}

impl Mirrors {
    fn has_room(&self) -> bool {
        let all = self.all();
        let bytes: usize = all.values().filter_map(Mirror::contents).map(|contents| contents.bytes).sum();
        let in_use = all.values().filter(|mirror| !matches!(mirror.state, State::Useless));
        bytes < MOST_BYTES_IN_ALL && in_use.count() <= MOST_MIRRORS
    }

    /// A feed that is aborted runs on to its next wait, and must not touch the mirror that has taken its place.
    fn update(&self, place: &Place, change: impl FnOnce(&mut State) -> Option<()>) -> Option<()> {
        let mut all = self.all();
        let mirror = all.get_mut(place).filter(|mirror| mirror.feed.id() == tokio::task::id())?;
        self.0.change.notify_waiters();
        change(&mut mirror.state)
    }

    fn take_in(&self, place: &Place, line: &str) -> Option<()> {
        let Event { r#type, object } = serde_json::from_str(line).ok()?;
        let entry = entry(place.1, object.get())?;
        self.update(place, |state| {
            let State::Filled(contents) = state else { return None };
            match r#type {
                "ADDED" | "MODIFIED" => contents.put(entry),
                "DELETED" => contents.remove(&entry),
                _ => return None,
            }
            (contents.bytes <= MOST_BYTES).then_some(())
        })
    }
}

async fn list(cluster: &Cluster, namespace: Option<&str>, kind: Kind) -> Option<Contents> {
    let (mut contents, mut next, all) = (Contents::default(), String::new(), Selector::everything());
    loop {
        let page = cluster.page(kind, namespace, &all, &next, |text| Ok(entry(kind, text)));
        let (entries, metadata) = page.await.ok()?;
        for entry in entries {
            contents.put(entry?);
        }
        (contents.version, next) = (metadata.resource_version.parse().ok()?, metadata.r#continue);
        if next.is_empty() || contents.bytes > MOST_BYTES {
            return (contents.bytes <= MOST_BYTES).then_some(contents);
        }
    }
}

/// It reports no failure: the query goes to the API server next, and meets the same one.
async fn follow(mirrors: &Mirrors, cluster: &Cluster, place: &Place) -> Option<Infallible> {
    let contents =
        mirrors.has_room().then(|| timeout(LONGEST_LIST, list(cluster, place.0.as_deref(), place.1)))?;
    let contents = contents.await.ok()??;
    let url = format!("{}?watch=true&resourceVersion={}", place.1.path(place.0.as_deref()), contents.version);
    mirrors
        .update(place, |state| matches!(state, State::Filling).then(|| *state = State::Filled(contents)))?;
    let request = request(&Method::GET, &url, [JSON, JSON], String::new()).ok()?;
    let mut lines = pin!(timed(mirrors.0.watcher.request_stream(request)).await.ok()?.lines());
    loop {
        mirrors.take_in(place, &lines.next().await?.ok()?)?;
    }
}

pub async fn run(mirrors: Mirrors, cluster: Cluster, place: Place) {
    let end = Instant::now() + LIFE;
    timeout_at(end, follow(&mirrors, &cluster, &place)).await.ok();
    mirrors.update(&place, |state| {
        *state = State::Useless;
        None
    });
    sleep_until(end).await;
    mirrors.discard(|other| *other == place);
}
