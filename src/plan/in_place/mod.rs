//! InPlace: the running pods get the new labels while the source is held.

mod deal;
pub mod replica_sets;
pub mod revisions;

use super::context::Context;
use super::{Progress, until};

/// Pods of two revisions can't be dealt out to shards that each have one template.
pub fn until_divisible(cx: &Context) -> Progress {
    if cx.snapshot.targets.len() == 1 {
        return Ok(());
    }
    let active = cx.source_sets()?.iter().filter(|set| set.replicas() > 0).count();
    until(active <= 1, || {
        format!("the rollout of {} to finish or be undone before it is split", cx.snapshot.source)
    })
}
