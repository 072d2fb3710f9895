//! The fault campaign. `make test` plays a seeded sample of it, and `make faults` a larger one.

mod cluster;
mod commands;
mod generator;
mod installed;
mod planned;
mod protocol;
mod reads;
mod releases;
mod stored;
mod twists;
mod upgrade;
mod users;
mod writes;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::AssertUnwindSafe;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use futures::{FutureExt, StreamExt, stream};
use sandbox::Fault;
use stage::{Stage, repository};

pub use self::writes::fail_first_tries;
use crate::{BINARY, is_full_run, shared_stage, test_name};

/// `CutOffAfter` is followed by a kill.
const FAULTS: [Fault; 5] =
    [Fault::CutOffAfter, Fault::LoseAnswer, Fault::Refuse(409), Fault::Refuse(429), Fault::Refuse(500)];
const RUNS_AT_ONCE: usize = 8;

/// Each commit tries other points.
fn seed() -> &'static str {
    static SEED: LazyLock<String> = LazyLock::new(|| {
        let commit = || {
            let git = Command::new("git")
                .args(["rev-parse", "--short=12", "HEAD"])
                .current_dir(repository(""))
                .output();
            git.ok()
                .filter(|git| git.status.success())
                .map(|git| String::from_utf8_lossy(&git.stdout).trim().into())
        };
        std::env::var("RESELECT_SEED").ok().or_else(commit).unwrap_or("1".into())
    });
    &SEED
}

/// A number below `bound` that depends only on the seed and the topic.
fn draw(topic: impl Hash, bound: usize) -> usize {
    let mut hasher = DefaultHasher::new();
    (seed(), topic).hash(&mut hasher);
    hasher.finish() as usize % bound
}

/// All of them in a full run, otherwise a seeded few.
pub fn sample<T>(topic: impl Hash, few: usize, mut all: Vec<T>) -> Vec<T> {
    if is_full_run() {
        return all;
    }
    let few = few * std::env::var("RESELECT_SAMPLES").map_or(1, |factor| factor.parse().unwrap());
    (0..few.min(all.len())).map(|turn| all.swap_remove(draw((&topic, turn), all.len()))).collect()
}

/// In a full run a new one each time, because hundreds of namespaces slow a cluster down.
async fn stage_for_many_runs() -> Arc<Stage> {
    if is_full_run() { Stage::start(BINARY).await } else { shared_stage().await }
}

/// Plays every run, even after a failure, and says how to repeat each one that failed.
pub async fn campaign<F: Future<Output = ()>>(
    title: &str,
    at_once: usize,
    runs: impl IntoIterator<Item = (String, F)>,
) {
    let only = std::env::var("RESELECT_RUN").ok();
    let runs = runs.into_iter().map(|(name, run)| (format!("{title}: {name}"), run));
    let played = stream::iter(runs.filter(|(name, _)| only.as_ref().is_none_or(|only| only == name)))
        .map(|(name, run)| AssertUnwindSafe(run).catch_unwind().map(|result| result.err().map(|_| name)));
    let outcomes: Vec<_> = played.buffer_unordered(at_once).collect().await;
    let failed: Vec<_> = outcomes.iter().flatten().map(|name| command_to_repeat(name)).collect();
    println!("{title}: {} runs, {} failed, seed {}", outcomes.len(), failed.len(), seed());
    let is_asked_for = only.is_none_or(|only| only.starts_with(&format!("{title}: ")));
    assert!(!is_asked_for || !outcomes.is_empty(), "{title} has no such run");
    assert!(failed.is_empty(), "to repeat the runs that failed:\n{}", failed.join("\n"));
}

fn command_to_repeat(run: &str) -> String {
    let settings =
        ["RESELECT_FULL", "RESELECT_SAMPLES", "RESELECT_PROTOCOL", "RESELECT_EVERY", "RESELECT_EARLIER"]
            .into_iter();
    let given: String =
        settings.filter_map(|name| Some(format!("{name}='{}' ", std::env::var(name).ok()?))).collect();
    format!(
        "{given}RESELECT_SEED={} RESELECT_RUN='{run}' cargo test --workspace --test behaviour -- --include-ignored --nocapture --exact {}",
        seed(),
        test_name()
    )
}
