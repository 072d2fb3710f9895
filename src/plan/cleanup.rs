//! Removes every trace of a migration. It goes by label alone, because the snapshot is among them.

use std::collections::BTreeSet;

use super::{Progress, Propagation, Query, View, Write, apply, until};
use crate::api::{Spec, keys};
use crate::labels::Selector;
use crate::object::Kind;

pub fn clean_up(view: &View, token: &str) -> Progress {
    let ours = Selector::label(keys::MIGRATION, token);
    let kinds = [Kind::ReplicaSet, Kind::Service, Kind::EndpointSlice, Kind::ControllerRevision];
    view.prefetch(kinds.map(|kind| Query::List(kind, ours.clone())))?;
    let list = |kind| view.list(kind, ours.clone());
    let deletions = |kind| {
        Ok::<_, super::Halt>(
            list(kind)?
                .iter()
                .filter(|o| !o.is_deleting())
                .map(|o| Write::delete(o, Propagation::Background)),
        )
    };
    let unmarks = list(Kind::ReplicaSet)?.iter().filter(|set| !set.is_deleting()).filter_map(|set| {
        Write::edit(set, |set| {
            [keys::MIGRATION, keys::TARGET].iter().for_each(|key| set.set_label(key, None))
        })
    });
    apply(unmarks.chain(deletions(Kind::Service)?).map(Write::unguarded))?;
    for kind in [Kind::ReplicaSet, Kind::Service, Kind::EndpointSlice] {
        list(kind)?.iter().try_for_each(|left| until(false, || format!("Kubernetes to remove {left}")))?;
    }
    // Last, because the first snapshot is the lock.
    apply(deletions(Kind::ControllerRevision)?)
}

/// In a namespace that is being deleted nothing can be created, and our finalizers are all that matters.
pub fn let_go(view: &View, token: &str, spec: &Spec) -> Progress {
    let mut holders = Vec::from_iter(view.list(Kind::Deployment, Selector::label(keys::MIGRATION, token))?);
    let names = spec.targets.iter().map(|target| &target.name).chain([&spec.workload_ref.name]);
    for name in BTreeSet::from_iter(names) {
        holders.extend(view.get(spec.workload_ref.kind.into(), name)?);
    }
    let finalizers = [keys::HOLD_FINALIZER, keys::SWAP_FINALIZER];
    apply(holders.into_iter().flat_map(|o| finalizers.map(|name| Write::drop_finalizer(o, name))).flatten())
}
