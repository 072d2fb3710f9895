//! Keeping ReplicaSets safe while they have no Deployment. Any Deployment whose selector matches an
//! ownerless ReplicaSet adopts it and scales it to 0, so where there is one, the Namespace stands in
//! as controller.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::api::keys;
use crate::object::{Kind, Object, is_controller};
use crate::plan::context::{Context, is_parked, until_observed};
use crate::plan::{Progress, Write, apply, until};
use crate::workload::PAUSED;

pub fn is_parking(owner: &OwnerReference) -> bool {
    is_controller(owner) && owner.kind == Kind::Namespace.name()
}

/// The former controller stays on as a plain owner, which says whose it is if the migration aborts.
pub fn write(set: &Object, namespace: &Object) -> Option<Write> {
    let demoted =
        set.controller().map(|old| OwnerReference { controller: None, block_owner_deletion: None, ..old });
    let parking = OwnerReference { controller: Some(true), ..namespace.as_owner() };
    Write::edit(set, |set| set.replace_owners(is_controller, demoted.into_iter().chain([parking])))
        .filter(|_| !is_parked(set))
}

/// The source, then the replacements, each with the index of its target.
fn holders<'a>(cx: &Context<'a>) -> Progress<Vec<(Option<usize>, &'a Object)>> {
    let replacements = cx.replacements()?.into_iter().enumerate().filter_map(|(i, d)| Some((Some(i), d?)));
    Ok([(None, cx.live_source()?)].into_iter().chain(replacements).collect())
}

/// Labels the ReplicaSets, because once they are orphaned nothing else says that they are ours.
pub fn mark(cx: &Context) -> Progress {
    let mut writes = Vec::new();
    for (index, holder) in holders(cx)? {
        writes.extend(cx.sets_of(holder)?.into_iter().filter_map(|set| {
            Write::edit(set, |set| {
                set.set_label(keys::MIGRATION, Some(cx.token));
                set.set_label(keys::TARGET, index.map(|i| i.to_string()).as_deref());
            })
        }));
    }
    apply(writes.into_iter().map(Write::unguarded))
}

/// Parks if some other Deployment could take a ReplicaSet. Otherwise they stay free, so that an
/// operator that wins the race for the name adopts them instead of starting new pods.
pub fn park(cx: &Context) -> Progress {
    mark(cx)?;
    let (holders, sets) = (holders(cx)?, cx.marked_sets()?);
    let relabeller = cx.snapshot.relabeller();
    let is_selected = |set: &Object, by: &Object| {
        let moved = relabeller.moved(set.labels());
        moved.after.iter().chain([&moved.before]).any(|labels| by.selector().matches(labels))
    };
    let is_holder = |d: &Object| holders.iter().any(|(_, holder)| holder.uid() == d.uid());
    let mut foreign = cx.view.outlines(Kind::Deployment)?.iter().filter(|d| !is_holder(d));
    let (old, new) = cx.old_and_new_sets()?;
    let all =
        new.iter().any(|set| is_parked(set)) || foreign.any(|d| sets.iter().any(|set| is_selected(set, d)));
    // The replacements are still live when the source lets go of its history.
    let exposed = |set: &&Object| holders.iter().skip(1).any(|(_, d)| d.selector().matches(&set.labels()));
    let parked = match (all, old.iter().any(|set| is_parked(set) || exposed(set))) {
        (true, _) => holders.len(),
        (false, true) => 1,
        (false, false) => 0,
    };
    let namespace = cx.namespace()?;
    let mut pending: Vec<&Object> = Vec::new();
    for (_, holder) in holders.iter().take(parked) {
        let own: Vec<_> = sets.iter().filter(|set| set.is_controlled_by(holder.uid())).collect();
        let active: Vec<_> = own.iter().map(|set| set.replicas()).filter(|replicas| *replicas > 0).collect();
        // Paused, it scales whichever active ReplicaSet is left to its full size.
        let steady =
            active.len() <= 1 && (holder.is_paused() || active.iter().sum::<i64>() == holder.replicas());
        until(steady, || {
            format!(
                "the rollout of {holder} to finish or be undone, because another Deployment's selector overlaps it"
            )
        })?;
        pending.extend(own);
    }
    let holders = || holders.iter().take(parked).map(|(_, holder)| *holder);
    apply(holders().filter_map(|holder| Write::edit(holder, |holder| holder.set(PAUSED, true))))?;
    until_observed(holders())?;
    // History first: left with only that, a paused Deployment would scale it up.
    apply(pending.iter().filter(|set| set.replicas() == 0).filter_map(|set| write(set, namespace)))?;
    apply(pending.iter().filter_map(|set| write(set, namespace)))
}

/// Gives a Deployment these ReplicaSets, and waits until it has counted their pods.
pub fn hand_to(deployment: &Object, sets: &[&Object]) -> Progress {
    let point = |set: &&Object| {
        let gone = |owner: &OwnerReference| is_parking(owner) || owner.uid == deployment.uid();
        Write::edit(set, |set| set.replace_owners(gone, [deployment.as_controller()]))
            .filter(|_| is_parked(set))
    };
    // The one that it will scale goes first, for the same reason that it was parked last.
    let leads = |set: &&&Object| {
        set.replicas() > 0
            || sets.iter().all(|s| s.replicas() == 0) && set.plain_template() == deployment.plain_template()
    };
    apply(sets.iter().filter(leads).filter_map(point))?;
    apply(sets.iter().filter_map(point))?;
    for set in sets {
        until(set.is_controlled_by(deployment.uid()), || format!("{deployment} to adopt {set}"))?;
    }
    until_observed([deployment])?;
    let pods: i64 = sets.iter().map(|set| set.counted_replicas()).sum();
    until(deployment.counted_replicas() >= pods, || format!("{deployment} to count its {pods} pods"))
}

/// Undoes [`park`]. The ReplicaSets of a Deployment that has been deleted are set free.
pub fn unpark(cx: &Context) -> Progress {
    let sets = cx.marked_sets()?;
    for holder in cx.source()?.into_iter().chain(cx.replacements()?.into_iter().flatten()) {
        let own: Vec<_> = sets.iter().copied().filter(|set| set.is_owned_by(holder.uid())).collect();
        hand_to(holder, &own)?;
    }
    apply(sets.iter().filter_map(|set| Write::edit(set, |set| set.replace_owners(is_parking, None))))
}
