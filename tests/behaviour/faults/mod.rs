//! The fault campaign. `make faults` runs all of it; `make test` runs a seeded sample.

mod automatic;
mod cluster;
mod protocol;
mod stored;
mod upgrade;
mod users;
mod writes;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use sandbox::Fault;
use stage::Stage;

pub use self::writes::fail_first_tries;
use crate::{BINARY, is_full_run, shared_stage};

/// `CutOffAfter` is followed by a kill.
const FAULTS: [Fault; 5] =
    [Fault::CutOffAfter, Fault::LoseAnswer, Fault::Refuse(409), Fault::Refuse(429), Fault::Refuse(500)];
const RUNS_AT_ONCE: usize = 8;

fn seed() -> u64 {
    std::env::var("RESELECT_SEED").map_or(1, |seed| seed.parse().unwrap())
}

/// A number below `bound` that depends only on the seed and the topic.
fn draw(topic: impl Hash, bound: usize) -> usize {
    let mut hasher = DefaultHasher::new();
    (seed(), topic).hash(&mut hasher);
    hasher.finish() as usize % bound
}

/// All of them in a full run, otherwise a seeded few.
fn sample<T>(topic: &str, few: usize, mut all: Vec<T>) -> Vec<T> {
    if is_full_run() {
        return all;
    }
    (0..few).map(|turn| all.swap_remove(draw((topic, turn), all.len()))).collect()
}

/// In a full run a new one each time, because hundreds of namespaces slow a cluster down.
async fn stage_for_many_runs() -> Arc<Stage> {
    if is_full_run() { Stage::start(BINARY).await } else { shared_stage().await.clone() }
}

/// Plays every run, even after a failure, and names those that failed with the seed.
async fn campaign<F: Future<Output = ()>>(
    title: &str,
    at_once: usize,
    runs: impl IntoIterator<Item = (String, F)>,
) {
    let played = stream::iter(runs)
        .map(|(name, run)| AssertUnwindSafe(run).catch_unwind().map(|result| result.err().map(|_| name)));
    let outcomes: Vec<_> = played.buffer_unordered(at_once).collect().await;
    let failed: Vec<_> = outcomes.iter().flatten().collect();
    println!("{title}: {} runs, {} failed", outcomes.len(), failed.len());
    assert!(!outcomes.is_empty() && failed.is_empty(), "with RESELECT_SEED={}: {failed:#?}", seed());
}
