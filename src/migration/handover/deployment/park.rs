//! Keeping ReplicaSets safe while they have no Deployment.

use crate::api::keys;
use crate::engine::{Progress, Write, apply, together, until};
use crate::migration::context::{Context, until_observed};
use crate::migration::merge;
use crate::migration::state::Recording;
use crate::object::{Kind, Object};
use crate::workload::PAUSED;

/// The sources that stand, then the replacements, each with the index of its target.
fn owners<'a>(cx: &Context<'a>) -> Progress<Vec<(Option<usize>, &'a Object)>> {
    let replacements = cx.replacements()?.into_iter().enumerate().filter_map(|(i, d)| Some((Some(i), d?)));
    Ok(cx.standing_sources()?.into_iter().map(|source| (None, source)).chain(replacements).collect())
}

/// Labels the ReplicaSets, because once they are orphaned nothing else says that they are ours.
pub fn mark(cx: &Context) -> Progress {
    let mut writes = Vec::new();
    for (target, owner) in owners(cx)? {
        let source = cx.snapshot.source_index(owner.uid()).filter(|index| *index > 0);
        writes.extend(cx.sets_of(owner)?.into_iter().filter_map(|set| {
            Write::edit(set, |set| {
                set.set_label(keys::MIGRATION, Some(cx.token));
                set.set_label(keys::SOURCE, source.map(|i| i.to_string()).as_deref());
                set.set_label(keys::TARGET, target.map(|i| i.to_string()).as_deref());
            })
        }));
    }
    apply(writes.into_iter().map(Write::unguarded))
}

pub fn protect(cx: &Context) -> Recording {
    merge::turn_back_unless_alike(cx)?;
    Ok(mark_and_park(cx)?)
}

/// Parks if some other Deployment could take a ReplicaSet. Otherwise they stay free, so that an
/// operator that wins the race for the name adopts them instead of starting new pods. A merge
/// always parks, as its sources can't be deleted in one write.
pub fn mark_and_park(cx: &Context) -> Progress {
    cx.live_sources()?;
    mark(cx)?;
    let (owners, sets) = (owners(cx)?, cx.marked_sets()?);
    let relabeller = cx.snapshot.relabeller(0);
    let is_selected = |set: &Object, by: &Object| {
        let moved = relabeller.moved(set.labels());
        moved.after.iter().chain([&moved.before]).any(|labels| by.selector().matches(labels))
    };
    let is_ours = |d: &Object| owners.iter().any(|(_, owner)| owner.uid() == d.uid());
    let mut foreign = cx.view.outlines(Kind::Deployment)?.iter().filter(|d| !is_ours(d));
    let (old, new) = cx.old_and_new_sets()?;
    let all = cx.snapshot.merges()
        || new.iter().any(|set| set.is_parked())
        || foreign.any(|d| sets.iter().any(|set| is_selected(set, d)));
    // The replacements are still live when the source lets go of its history.
    let exposed = |set: &&Object| owners.iter().skip(1).any(|(_, d)| d.selector().matches(&set.labels()));
    let parked = match (all, old.iter().any(|set| set.is_parked() || exposed(set))) {
        (true, _) => owners.len(),
        (false, true) => 1,
        (false, false) => 0,
    };
    let namespace = cx.namespace_object()?;
    let mut pending: Vec<&Object> = Vec::new();
    for (_, owner) in owners.iter().take(parked) {
        let own: Vec<_> = sets.iter().filter(|set| set.is_controlled_by(owner.uid())).collect();
        let active: Vec<_> = own.iter().map(|set| set.replicas()).filter(|replicas| *replicas > 0).collect();
        // Paused, it scales whichever active ReplicaSet is left to its full size.
        let steady =
            active.len() <= 1 && (owner.is_paused() || active.iter().sum::<i64>() == owner.replicas());
        until(steady, || {
            format!(
                "the rollout of {owner} to finish or be undone, because another Deployment's selector overlaps it"
            )
        })?;
        pending.extend(own);
    }
    let owners = || owners.iter().take(parked).map(|(_, owner)| *owner);
    apply(owners().filter_map(|owner| Write::edit(owner, |owner| owner.set(PAUSED, true))))?;
    until_observed(owners())?;
    // History first: left with only that, a paused Deployment would scale it up.
    apply(
        pending
            .iter()
            .filter(|set| set.replicas() == 0)
            .filter_map(|set| Write::edit(set, |set| set.park(namespace))),
    )?;
    apply(pending.iter().filter_map(|set| Write::edit(set, |set| set.park(namespace))))
}

/// Gives a Deployment these ReplicaSets, and waits until it has counted their pods.
pub fn hand_to(deployment: &Object, sets: &[&Object]) -> Progress {
    let point =
        |set: &&Object| Write::edit(set, |set| set.unpark(Some(deployment))).filter(|_| set.is_parked());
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

/// Undoes [`mark_and_park`]. The ReplicaSets of a Deployment that has been deleted are set free.
pub fn unpark(cx: &Context) -> Progress {
    let sets = cx.marked_sets()?;
    together(cx.sources()?.into_iter().chain(cx.replacements()?.into_iter().flatten()).map(|owner| {
        hand_to(owner, &Vec::from_iter(sets.iter().copied().filter(|set| set.is_owned_by(owner.uid()))))
    }))?;
    apply(sets.iter().filter_map(|set| Write::edit(set, |set| set.unpark(None))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::migration::testing::{Story, workload};

    #[test]
    fn a_replica_set_is_parked_only_if_another_deployment_could_take_it() {
        for (neighbour, parked) in [("app=db", false), ("app=web", true), ("app=site", true)] {
            let story = Story::in_place("app=site").and([workload(Kind::Deployment, "other", neighbour, 0)]);
            let marked = story.after(mark_and_park);
            let paused = marked.after(mark_and_park);
            assert_eq!(
                (paused.source().is_paused(), paused.set().is_parked()),
                (parked, false),
                "{neighbour}"
            );
            let done = paused.after(mark_and_park);
            assert_eq!(
                (done.outcome(mark_and_park).as_str(), done.set().is_parked()),
                ("done", parked),
                "{neighbour}"
            );
            assert_eq!(done.after(unpark).set(), marked.set(), "{neighbour}");
        }
    }
}
