//! Removes every trace of a migration. It goes by label alone, because the snapshot is among them.

use std::collections::BTreeSet;

use super::rivals;
use crate::api::{Spec, keys};
use crate::engine::{Progress, View, Write, apply, sweep, until};
use crate::labels::Selector;
use crate::object::{Kind, Object};

pub fn clean_up(view: &View, token: &str) -> Progress {
    rivals::give_up(view, token)?;
    let marked = view.list(Kind::ReplicaSet, Selector::label(keys::MIGRATION, token))?;
    // One that another Deployment has taken. The list of owners is written whole, so this write is guarded.
    apply(marked.iter().filter_map(|set| Write::edit(set, Object::unanchor)))?;
    let unmarks = marked.iter().filter(|set| !set.is_deleting()).filter_map(|set| {
        Write::edit(set, |set| {
            [keys::MIGRATION, keys::SOURCE, keys::TARGET].iter().for_each(|key| set.set_label(key, None));
        })
    });
    apply(unmarks.map(Write::unguarded))?;
    marked.iter().try_for_each(|left| until(false, || format!("Kubernetes to remove {left}")))?;
    sweep(view, token)
}

/// In a namespace that is being deleted nothing can be created, and our finalizers are all that matters.
pub fn drop_finalizers(view: &View, token: &str, spec: &Spec) -> Progress {
    let mut workloads = Vec::from_iter(view.list(Kind::Deployment, Selector::label(keys::MIGRATION, token))?);
    let names = spec.targets.iter().map(|target| &target.name).chain(spec.sources());
    for name in BTreeSet::from_iter(names) {
        workloads.extend(view.get(spec.workload_ref.kind.into(), name)?);
    }
    let finalizers = [keys::HOLD_FINALIZER, keys::SWAP_FINALIZER];
    apply(workloads.into_iter().flat_map(|o| finalizers.map(|name| Write::drop_finalizer(o, name))).flatten())
}
