//! What status tells the admission policy that refuses stale writes to dependents. That policy needs no
//! running operator, and leaves nothing on the user's objects.

use std::collections::BTreeSet;

use super::context::Context;
use super::state::Snapshot;
use crate::api::{Guard, GuardedLabels, Status, keys};
use crate::engine::{Progress, Write, apply};
use crate::labels::{self, Labels, Selector};
use crate::object::{Kind, Object};

/// While the labels change, a new manifest can do as much harm as an old one, to any dependent.
pub fn of(snapshot: &Snapshot, pods: GuardedLabels) -> Option<Guard> {
    let edited = snapshot.dependents.iter().filter(|d| !d.edits.is_empty()).map(|d| &d.identity);
    let unedited = snapshot.keeping.iter().filter(|_| pods != GuardedLabels::New);
    let dependents: BTreeSet<_> =
        edited.chain(&snapshot.pinned).chain(unedited).map(|d| d.uid.clone()).collect();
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
    (snapshot.changes_labels() && !dependents.is_empty()).then_some(Guard {
        pods,
        dependents,
        old_labels,
        new_labels,
        other_keys,
    })
}

/// The labels that an earlier migration of the workload retired may be the right ones again.
pub fn end_earlier(cx: &Context) -> Progress {
    let is_earlier = |migration: &&Object| {
        let (status, source) = (Status::from(*migration), &cx.snapshot.source);
        let mut targets = status.plan.iter().flat_map(|plan| &plan.targets);
        status.is_finished()
            && migration.text("/spec/workloadRef/kind") == source.kind.name()
            && targets.any(|target| cx.snapshot.sources().any(|source| source.name() == target.name))
    };
    let earlier = cx.view.list(Kind::SelectorMigration, Selector::everything())?.iter().filter(is_earlier);
    apply(earlier.filter_map(|m| Write::edit(m, |m| m.remove("/status/guard"))).map(Write::of_status))
}
