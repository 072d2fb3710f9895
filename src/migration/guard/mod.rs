//! What the admission policies need in order to refuse stale writes to dependents. They read a migration's status
//! while it runs, and the workload's SelectorGuard afterwards, so they need no running operator.

mod handing_on;
mod upkeep;

use std::collections::BTreeSet;

pub(super) use self::handing_on::hand_on;
pub use self::upkeep::{tend, way_back};
use super::state::Snapshot;
use crate::api::{Guard, GuardedLabels, keys};
use crate::labels::{self, Labels};

/// While the labels change, a new manifest can do as much harm as an old one, to any dependent.
pub fn of(snapshot: &Snapshot, pods: GuardedLabels) -> Option<Guard> {
    whole(snapshot, pods).filter(|guard| snapshot.changes_labels() && !guard.dependents.is_empty())
}

fn whole(snapshot: &Snapshot, pods: GuardedLabels) -> Option<Guard> {
    let edited = snapshot.dependents.iter().filter(|d| !d.edits.is_empty()).map(|d| &d.identity);
    let dependents: BTreeSet<_> =
        edited.chain(&snapshot.pinned).chain(&snapshot.keeping).map(|d| d.uid.clone()).collect();
    let first = snapshot.targets.first()?;
    let sources =
        Vec::from_iter((0..snapshot.sources().count()).map(|source| snapshot.change(source, first).old));
    let old_labels = labels::common(&sources);
    let new_labels: Vec<_> = snapshot.targets.iter().map(|target| target.change.new.clone()).collect();
    let edits = snapshot.dependents.iter().flat_map(|dependent| &dependent.edits);
    let named = edits.flat_map(|edit| edit.original.match_labels.keys()).map(String::as_str);
    let other_keys: BTreeSet<_> = named
        .chain([keys::POD_TEMPLATE_HASH, keys::REVISION_HASH])
        .filter(|key| new_labels.iter().chain([&old_labels]).all(|labels| !labels.contains_key(*key)))
        .map(String::from)
        // Those that tell shards apart: a dependent of one shard is guarded by its other terms.
        .chain(sources.iter().flat_map(Labels::keys).filter(|key| !old_labels.contains_key(*key)).cloned())
        .collect();
    let (dependents, other_keys) = (Vec::from_iter(dependents), Vec::from_iter(other_keys));
    Some(Guard { pods, dependents, old_labels, new_labels, other_keys })
}
