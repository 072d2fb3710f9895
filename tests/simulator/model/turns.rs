//! Orders requests. Each takes a few milliseconds, and those of one millisecond go in an order that depends on
//! what they ask, so that no hash table's order in a client shows in a run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::hash;

type Turn = oneshot::Sender<()>;

pub struct Turns {
    seed: u64,
    began: Instant,
    waiting: Mutex<BTreeMap<(Instant, u64), Vec<Turn>>>,
    arrival: Notify,
}

impl Turns {
    pub fn start(seed: u64) -> Arc<Self> {
        let turns =
            Arc::new(Self { seed, began: Instant::now(), waiting: Mutex::default(), arrival: Notify::new() });
        tokio::spawn(turns.clone().call());
        turns
    }

    async fn call(self: Arc<Self>) {
        loop {
            if self.waiting.lock().unwrap().is_empty() {
                self.arrival.notified().await;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
            let mut waiting = self.waiting.lock().unwrap();
            while let Some(due) = waiting.first_entry().filter(|first| first.key().0 <= Instant::now()) {
                due.remove().into_iter().for_each(|turn| _ = turn.send(()));
            }
        }
    }

    /// Returns a number that is as good as random, and the same in each run.
    pub async fn wait(&self, request: impl std::hash::Hash) -> u64 {
        let (place, (sender, turn)) = (hash((self.seed, self.began.elapsed(), request)), oneshot::channel());
        let due = Instant::now() + Duration::from_millis(1 + place % 4);
        self.waiting.lock().unwrap().entry((due, place)).or_default().push(sender);
        self.arrival.notify_one();
        turn.await.ok();
        place / 4
    }
}
