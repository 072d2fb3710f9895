//! Tends the SelectorGuards a namespace at a time, because each of them asks about all its workloads.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use tokio::time::{Instant, sleep_until};

use super::{LONGEST_RETRY, Operator};
use crate::api::SelectorGuard;
use crate::engine::{Driver, Heed, Key, Outcome, Waker, clock};
use crate::migration::guard;

const GATHER: Duration = Duration::from_millis(250);
/// A namespace that keeps changing gets one part in this many of the time.
const SHARE: u32 = 5;
const RECHECK: Duration = Duration::from_secs(3600);

impl Operator {
    /// Returns when to look again, unless no guard is left.
    async fn tend_guards(&self, waker: &Waker, key: &Key) -> Option<Duration> {
        let (began, mut driver) = (Instant::now(), Driver::waking(&self.cluster(&key.namespace), waker, key));
        let upkeep = match driver.ask(|view| guard::tend(view, clock::now())).await {
            Ok(Outcome::Done(upkeep)) => upkeep,
            halted => {
                tracing::warn!(namespace = key.namespace, "can't tend the guards: {halted:?}");
                return Some(LONGEST_RETRY);
            }
        };
        let left = upkeep
            .next_expiry
            .map(|expiry| expiry.duration_since(clock::now()).try_into().unwrap_or_default());
        let heed = if upkeep.heeds_status { Heed::Everything } else { Heed::Settings };
        let gather = GATHER.max(began.elapsed() * SHARE);
        upkeep.has_guards.then(|| driver.rest(heed, gather, left.unwrap_or(RECHECK).min(RECHECK)))
    }

    pub(super) async fn run_guards(&self) {
        let (waker, mut wakes) = self.waker();
        let guards = watcher(self.metadata::<SelectorGuard>(), watcher::Config::default());
        let mut written = pin!(guards.default_backoff().applied_objects());
        let mut due = BTreeMap::<Key, Instant>::new();
        loop {
            let first = due.iter().min_by_key(|(_, time)| **time).map(|(key, time)| (key.clone(), *time));
            let time = first.as_ref().map_or(Instant::now() + RECHECK, |(_, time)| *time);
            tokio::select! {
                biased;
                Some(guard) = written.next() => {
                    if let Some(namespace) = guard.ok().and_then(|guard| guard.metadata.namespace) {
                        due.entry(Key { namespace, name: String::new() }).or_insert(Instant::now() + GATHER);
                    }
                }
                Some(key) = wakes.next() => {
                    due.entry(key).and_modify(|time| *time = Instant::now().min(*time));
                }
                () = sleep_until(time) => {
                    let Some((key, _)) = first else { continue };
                    due.remove(&key);
                    match self.tend_guards(&waker, &key).await {
                        Some(after) => due.extend([(key, Instant::now() + after)]),
                        None => waker.retain(|other| *other != key),
                    }
                }
            }
        }
    }
}
