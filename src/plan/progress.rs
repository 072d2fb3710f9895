//! The ready counts that status shows. No decision rests on them.

use super::snapshot::Snapshot;
use super::{Input, Progress, View, protocol};
use crate::api::Counts;
use crate::object::Object;

/// The source's counts and each target's, or `None` while no workload has the pods to count.
pub fn counts(input: &Input, view: &View, snapshot: &Snapshot) -> Progress<Option<(Counts, Vec<Counts>)>> {
    if input.status.step.as_deref().is_some_and(protocol::is_in_hand_over) {
        return Ok(None);
    }
    let cx = input.context(view, snapshot);
    let source = cx.source()?.filter(|_| snapshot.strategy.is_some());
    let holders = if source.is_some() { cx.replacements()? } else { cx.finals()? };
    let total = source.map_or(0, |source| super::rolling::wanted(&cx, source));
    let targets =
        snapshot.targets.iter().zip(snapshot.shares(total)).enumerate().map(|(index, (target, share))| {
            let holder = holders.get(index).copied().flatten();
            let replicas = if source.is_some() { share } else { holder.map_or(0, Object::replicas) };
            Counts {
                name: target.name.clone(),
                replicas,
                ready_replicas: holder.map_or(0, Object::ready_replicas),
            }
        });
    let source = Counts {
        name: input.spec.workload_ref.name.clone(),
        replicas: source.map_or(0, Object::replicas),
        ready_replicas: source.map_or(0, Object::ready_replicas),
    };
    Ok(Some((source, targets.collect())))
}
