//! The point of no return: deleting the source while keeping its name and its pods.

use super::as_wished;
use crate::api::{Reason, keys};
use crate::object::{Kind, Object, derived_name};
use crate::plan::context::{Context, until_observed};
use crate::plan::halt::apply_then;
use crate::plan::preflight::rehearsal;
use crate::plan::snapshot::Identity;
use crate::plan::{
    Blocker, Halt, Note, Progress, Propagation, Query, Write, apply, dependents, in_place, protocol, until,
};

/// The finalizer by which the garbage collector strips an object's dependents of their owner.
const ORPHANING: &str = "orphan";

pub fn foreign_finalizer(source: &Object) -> Option<Blocker> {
    let finalizer = source.finalizers().into_iter().find(|f| *f != keys::HOLD_FINALIZER)?;
    let cure = match finalizer {
        keys::SWAP_FINALIZER => {
            "of a migration that has not ended. Wait for that one; if it is gone, remove the finalizer"
        }
        _ => {
            "whose controller would take the hand-over for a real deletion. Remove it, and put it back afterwards"
        }
    };
    Some(Reason::ForeignFinalizer.because(format!("{source} has the finalizer {finalizer:?}, {cure}.")))
}

pub fn name_taken(cx: &Context, holder: &Object) -> Blocker {
    Reason::NameTaken.because(format!(
        "{holder} already exists, with the selector {}, and is not part of this migration. Delete it, or {} and choose another name.",
        holder.selector(),
        if cx.status.snapshot.is_some() { "abort" } else { "delete this migration" },
    ))
}

fn claim_write(holder: &Object) -> Option<Write> {
    Write::edit(holder, |holder| holder.set_finalizer(keys::HOLD_FINALIZER, true))
}

/// Guarded, so that it neither crosses a delete of ours nor drops a write that the snapshot lacks.
pub fn release_write(holder: &Object) -> Option<Write> {
    Write::edit(holder, |holder| holder.set_finalizer(keys::HOLD_FINALIZER, false))
}

pub fn claim(cx: &Context) -> Progress {
    let source = cx.live_source()?;
    foreign_finalizer(source).map_or(Ok(()), Err)?;
    apply(claim_write(source))
}

fn children<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    if cx.snapshot.is_deployment() {
        return cx.old_and_new_sets().map(|(old, _)| old);
    }
    in_place::revisions::stored(cx)
}

/// Whether our delete has landed, for when its answer was lost. Ours orphans; a user's doesn't.
pub fn is_committed(cx: &Context) -> Progress<bool> {
    let Some(source) = cx.source()? else {
        return Ok(true);
    };
    if !source.is_deleting() {
        return Ok(false);
    }
    let children = children(cx)?;
    // The snapshot gets a StatefulSet's or DaemonSet's revisions just before our delete.
    let childless = children.is_empty() && cx.snapshot.is_deployment();
    let orphaned = childless || children.iter().any(|child| !child.is_owned_by(source.uid()));
    Ok(source.finalizers().contains(&ORPHANING) || orphaned)
}

/// Brings the snapshot up to date, so that the workload can be rebuilt even if the hold is broken.
fn refresh_snapshot(cx: &Context, source: &Object) -> Progress {
    let mut kinds: Vec<_> =
        dependents::KINDS.iter().map(|d| d.kind).chain([Kind::HorizontalPodAutoscaler]).collect();
    kinds.push(Kind::PersistentVolumeClaim);
    cx.view.prefetch(kinds.iter().map(|kind| Query::Outlines(*kind)))?;
    let mut owned = Vec::new();
    for kind in kinds {
        for object in cx.view.if_allowed(Query::Outlines(kind))?.unwrap_or_default() {
            let references = object.owners().into_iter().filter(|owner| owner.uid == source.uid());
            owned.extend(references.map(|reference| (Identity::from(object), reference)));
        }
    }
    let history = in_place::revisions::History::of(cx, source)?;
    cx.amend(|snapshot| {
        snapshot.source = as_wished(cx, source);
        snapshot.owned = owned;
        history.record(snapshot);
    })
}

fn until_replaced(cx: &Context, source: &Object) -> Progress {
    let shares = cx.snapshot.shares(cx.status.replicas.unwrap_or(source.replicas()));
    for (index, (target, share)) in cx.snapshot.targets.iter().zip(shares).enumerate() {
        let available: i64 = cx.target_sets(index)?.iter().map(|set| set.available_replicas()).sum();
        until(available >= share, || {
            format!("the replacement of {} to be fully available again", target.name)
        })?;
    }
    Ok(())
}

fn last_checks(cx: &Context, source: &Object) -> Progress {
    until_observed([source])?;
    foreign_finalizer(source).map_or(Ok(()), Err)?;
    if let Some(holder) = cx.name_holders()?.into_iter().flatten().next() {
        return Err(name_taken(cx, holder).into());
    }
    if cx.snapshot.is_deployment() {
        super::park::mark(cx)?;
    }
    if cx.snapshot.is_rolling() {
        dependents::keep_bridged(cx)?;
        until_replaced(cx, source)?;
    } else {
        dependents::recheck(cx)?;
        in_place::until_divisible(cx)?;
    }
    refresh_snapshot(cx, source)?;
    rehearsal::until_rebuildable(cx)
}

/// Checks everything once more, and deletes the source only if it has not changed since.
pub fn hold(cx: &Context) -> Progress {
    if is_committed(cx)? {
        return Ok(());
    }
    let source = cx.live_source()?;
    match last_checks(cx, source) {
        Err(Halt::Wait(_) | Halt::Block(_)) => return Err(Halt::Record(Note::Goto(protocol::STAND_BACK))),
        checked => checked?,
    }
    claim(cx)?;
    apply_then([Write::delete(source, Propagation::Orphan)], Some(Note::Goto(protocol::AFTER_HOLD)))
}

/// Waits without the claim, under which a user's orphaning delete would look like ours.
pub fn stand_back(cx: &Context) -> Progress {
    if let Some(claimed) = cx.source()?.filter(|source| source.finalizers().contains(&keys::HOLD_FINALIZER)) {
        // An earlier delete of ours may have landed late.
        if is_committed(cx)? {
            return Err(Halt::Record(Note::Goto(protocol::AFTER_HOLD)));
        }
        apply(release_write(claimed).filter(|_| !claimed.is_deleting()))?;
    }
    last_checks(cx, cx.live_source()?)
}

fn disown(owner: &Object, children: Vec<&Object>) -> Progress {
    let strip =
        |child: &Object| Write::edit(child, |child| child.replace_owners(|o| o.uid == owner.uid(), None));
    apply(children.into_iter().filter(|child| child.is_owned_by(owner.uid())).filter_map(strip))
}

/// Passes once its controller has stopped and let go of everything.
fn until_frozen(cx: &Context, holder: &Object) -> Progress {
    until(!holder.finalizers().contains(&ORPHANING), || {
        format!("the garbage collector to orphan the children of {holder}")
    })?;
    // The collector works from a cache too. What it missed would be deleted with the holder.
    let mut missed = cx.find_all(cx.snapshot.owned.iter().map(|(identity, _)| identity))?;
    if holder.kind == Kind::Deployment {
        missed.extend(cx.marked_sets()?.into_iter().chain(cx.sets_of(holder)?));
    } else {
        missed.extend(cx.view.list(Kind::ControllerRevision, holder.selector())?);
        for pod in cx.source_pods()?.into_iter().filter(|pod| pod.is_controlled_by(holder.uid())) {
            missed.extend(cx.view.get_same(Kind::Pod, &pod.name, &pod.uid)?);
        }
    }
    disown(holder, missed)?;
    // A deleted DaemonSet reports nothing; the collector, which shares its cache, has to vouch for it.
    if holder.kind == Kind::DaemonSet {
        return Ok(());
    }
    until_observed([holder])?;
    // A deleted StatefulSet may never count again, but it leaves its pods alone from here on.
    until(holder.kind == Kind::StatefulSet || holder.counted_replicas() == 0, || {
        format!("Kubernetes to see that {holder} has no pods any more")
    })
}

pub fn await_frozen(cx: &Context) -> Progress {
    let source = &cx.snapshot.source;
    if cx.snapshot.is_deployment() {
        // Until this is done, a PUT that drops the finalizers would have the pods collected.
        disown(source, cx.marked_sets()?)?;
    }
    cx.source()?.map_or(Ok(()), |held| until_frozen(cx, held))?;
    if !cx.snapshot.is_deployment() {
        return Ok(());
    }
    // A rollout may have made one more ReplicaSet between our last look and the hold.
    let stem = derived_name(source.name(), "");
    let unmarked = cx.view.list(Kind::ReplicaSet, source.selector())?.iter().filter(|set| {
        let listed = cx.snapshot.orphans.iter().any(|orphan| orphan.uid == set.uid());
        let loose = set.controller().is_none() && set.label(keys::MIGRATION).is_none();
        loose
            && !listed
            && set.name().starts_with(stem.trim_end_matches('-'))
            && set.plain_template() == source.plain_template()
    });
    apply(unmarked.filter_map(|set| Write::edit(set, |set| set.set_label(keys::MIGRATION, Some(cx.token)))))
}

/// After the source, which would otherwise adopt their ReplicaSets.
pub fn dissolve_replacements(cx: &Context) -> Progress {
    let replacements: Vec<_> = cx.replacements()?.into_iter().flatten().collect();
    let live = || replacements.iter().filter(|d| !d.is_deleting());
    apply(live().filter_map(|d| claim_write(d)))?;
    apply(live().map(|d| Write::delete(d, Propagation::Orphan)))?;
    replacements.iter().try_for_each(|d| until_frozen(cx, d))?;
    apply(replacements.iter().filter_map(|d| release_write(d)))
}
