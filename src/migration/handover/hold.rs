//! The point of no return: deleting the source while keeping its name and its pods.

use super::deployment::{park, replica_sets};
use super::successor::{brought_up_to_date, successor};
use super::{anchor, canary, fit, mutation, revisioned};
use crate::api::{Reason, keys};
use crate::dependents::kinds::installed;
use crate::engine::{Batch, Blocker, Halt, Progress, Propagation, Query, Write, apply, together, until};
use crate::migration::context::{Context, until_observed};
use crate::migration::state::{Note, Recording, Turn, end_with};
use crate::migration::{autoscalers, disruption, merge, selectors};
use crate::object::{Identity, Kind, Object, derived_name};

/// The finalizer by which the garbage collector strips an object's dependents of their owner.
const ORPHANING: &str = "orphan";
/// Each new count is a write of status.
const PODS_PER_REPORT: usize = 10;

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

pub fn name_taken(cx: &Context, namesake: &Object) -> Blocker {
    let is_its_shard = cx
        .snapshot
        .targets
        .iter()
        .any(|t| t.name == namesake.name() && t.change.selector == namesake.selector());
    Reason::NameTaken.because(format!(
        "{namesake} already exists, with the selector {}, and is not part of this migration. {}, and create it {}.",
        namesake.selector(),
        if cx.status.snapshot.is_some() { "Abort this migration" } else { "Delete this migration" },
        if is_its_shard { "with that name in mergeFrom, so that the pods are shared out anew" } else { "with another name" },
    ))
}

fn reserve(workload: &Object) -> Option<Write> {
    Write::edit(workload, |workload| workload.set_finalizer(keys::HOLD_FINALIZER, true))
}

/// Guarded, so that it neither crosses a delete of ours nor drops a write that the snapshot lacks.
pub fn unreserve(workload: &Object) -> Option<Write> {
    Write::edit(workload, |workload| workload.set_finalizer(keys::HOLD_FINALIZER, false))
}

/// Whatever stands in the way is waited for without our finalizer.
fn or_not_yet<T>(checked: Recording<T>) -> Recording<T> {
    match checked {
        Err(Halt::Wait(_) | Halt::Block(_)) => Turn::NotYet.take(),
        checked => checked,
    }
}

fn reserved_sources<'a>(cx: &Context<'a>) -> Recording<Vec<&'a Object>> {
    let sources = cx.live_sources()?;
    sources.iter().find_map(|source| foreign_finalizer(source)).map_or(Ok(()), Err)?;
    if !canary::has_proved(cx)? {
        return Turn::NotYet.take();
    }
    apply(sources.iter().filter_map(|source| reserve(source)))?;
    Ok(sources)
}

pub fn reserve_name(cx: &Context) -> Recording {
    or_not_yet(reserved_sources(cx))?;
    end_with(anchor::castings(cx)?)
}

/// Undoes [`reserve_name`]. That write also makes a delete of ours that is still on its way fail its
/// precondition.
pub fn unreserve_name(cx: &Context) -> Recording {
    let mut reserved = cx.sources()?;
    reserved.retain(|source| source.finalizers().contains(&keys::HOLD_FINALIZER));
    let first = reserved.iter().find(|source| source.uid() == cx.snapshot.source.uid());
    if first.is_some() && has_landed(cx)? {
        return Turn::SourceHeld.take();
    }
    disruption::give_back(cx)?;
    reserved.iter().try_for_each(|source| anchor::pass_on_deletion(cx, source))?;
    anchor::lift(cx)?;
    // The user's own deletion must find the ReplicaSets where it expects them.
    if cx.snapshot.is_deployment() && reserved.iter().any(|source| source.is_deleting()) {
        park::unpark(cx)?;
    }
    apply(first.and_then(|source| unreserve(source)))?;
    Ok(apply(reserved.iter().filter_map(|source| unreserve(source)))?)
}

fn children<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    if cx.snapshot.is_deployment() {
        return Ok(cx.old_and_new_sets()?.0.into_iter().filter(|set| cx.source_of(set) == 0).collect());
    }
    revisioned::originals(cx)
}

/// Whether our delete of the first source has landed, for when its answer was lost. Ours orphans; a user's doesn't.
pub fn has_landed(cx: &Context) -> Progress<bool> {
    let Some(source) = cx.source()? else {
        return Ok(true);
    };
    if source.finalizers().contains(&ORPHANING) || !source.is_deleting() || canary::has_cascaded(cx, source)?
    {
        return Ok(source.is_deleting() && source.finalizers().contains(&ORPHANING));
    }
    let children = children(cx)?;
    // The snapshot gets a StatefulSet's or DaemonSet's revisions just before our delete.
    let childless = children.is_empty() && cx.snapshot.is_deployment();
    Ok(childless || children.iter().any(|child| !child.is_owned_by(source.uid())))
}

/// Brings the snapshot up to date, so that the workload can be rebuilt even if the hold is broken.
fn refresh_snapshot(cx: &Context, sources: &[&Object]) -> Recording {
    let mut kinds: Vec<_> = installed::kinds(cx.view.directory()?).iter().map(|d| d.kind).collect();
    // Changing an object's owners takes the right to delete it, which we have on no custom kind.
    kinds.retain(|kind| kind.is_namespaced() && !matches!(kind, Kind::Custom(_)));
    kinds.push(Kind::PersistentVolumeClaim);
    cx.view.prefetch(kinds.iter().map(|kind| Query::Outlines(*kind)))?;
    let mut owned = Vec::new();
    for kind in kinds {
        for object in cx.view.if_allowed(Query::Outlines(kind))?.unwrap_or_default() {
            let references =
                object.owners().into_iter().filter(|owner| cx.snapshot.source_index(&owner.uid).is_some());
            owned.extend(references.map(|reference| (Identity::from(object), reference)));
        }
    }
    let history = revisioned::History::of(cx, sources.first().unwrap_or(&&cx.snapshot.source))?;
    let (running, shares_a_budget) = (merge::running_sets(cx)?, disruption::needs_parking(cx)?);
    cx.amend(|snapshot| {
        *snapshot = brought_up_to_date(cx, sources, &running);
        snapshot.owned = owned;
        snapshot.shares_a_budget |= shares_a_budget;
        history.record(snapshot);
    })
}

fn until_replaced(cx: &Context) -> Progress {
    let shares = cx.snapshot.shares(cx.status.replicas.unwrap_or(cx.snapshot.total()));
    for (index, (target, share)) in cx.snapshot.targets.iter().zip(shares).enumerate() {
        let available: i64 = cx.target_sets(index)?.iter().map(|set| set.available_replicas()).sum();
        until(available >= share, || {
            format!("the replacement of {} to be fully available again", target.name)
        })?;
    }
    Ok(())
}

/// Preflight tried these writes too, but a policy or the workload may have changed since.
fn until_rebuildable(cx: &Context) -> Progress {
    let mut writes = [rebuilding(cx)?, cx.bridge().rehearsal(&cx.snapshot.dependents)?].concat();
    // If it were refused, a pod that is parked just ahead of it would stay so.
    let parking = cx.source()?.filter(|_| cx.snapshot.shares_a_budget);
    writes.extend(parking.map(|source| Write::delete(source, Propagation::Orphan).unguarded()));
    let mut blockers = cx.view.objections(&writes)?.into_iter().chain(mutation::blocker(cx)?);
    // What the replacements use of a quota is free again by the time it is needed.
    let blocker =
        blockers.find(|blocker| blocker.reason != Reason::QuotaExceeded || !cx.snapshot.is_rolling());
    blocker.map_or(Ok(()), |blocker| Err(blocker.into()))
}

/// The successors, and one conversion of each ReplicaSet: today's policy may refuse an old revision.
pub fn rebuilding(cx: &Context) -> Progress<Vec<Write>> {
    let targets = cx.snapshot.targets.iter().enumerate();
    let mut writes: Vec<_> =
        targets.map(|(index, target)| Write::create(successor(cx.snapshot, index, target))).collect();
    if cx.snapshot.is_deployment() {
        let conversions = cx
            .source_sets()?
            .into_iter()
            .filter_map(|set| replica_sets::conversion(cx, set).into_iter().next());
        writes.extend(conversions.map(Write::unguarded));
    }
    Ok(writes)
}

fn last_checks(cx: &Context) -> Recording {
    merge::turn_back_unless_alike(cx)?;
    let sources = cx.live_sources()?;
    until_observed(sources.iter().copied())?;
    sources.iter().find_map(|source| foreign_finalizer(source)).map_or(Ok(()), Err)?;
    if let Some(namesake) = cx.namesakes()?.into_iter().flatten().next() {
        return Err(name_taken(cx, namesake).into());
    }
    if cx.snapshot.is_deployment() {
        park::mark_and_park(cx)?;
    } else {
        revisioned::until_none_is_stopping(cx)?;
    }
    autoscalers::survey(cx)?.blockers.into_iter().next().map_or(Ok(()), Err)?;
    if cx.snapshot.is_rolling() {
        selectors::keep_bridged(cx)?;
        if cx.fight_over_a_selector().is_some() {
            return Turn::Pause.take();
        }
        until_replaced(cx)?;
    } else {
        selectors::recheck(cx)?;
        replica_sets::until_divisible(cx)?;
    }
    refresh_snapshot(cx, &sources)?;
    fit::until_hand_over_fits(cx)?;
    Ok(until_rebuildable(cx)?)
}

/// Checks everything once more, and deletes the source only if it has not changed since.
pub fn hold(cx: &Context) -> Recording {
    if has_landed(cx)? {
        return Ok(());
    }
    or_not_yet(last_checks(cx))?;
    let sources = or_not_yet(reserved_sources(cx))?;
    let mut writes = [anchor::castings(cx)?, disruption::parkings(cx)?].concat();
    writes.extend(sources.first().map(|source| Write::delete(source, Propagation::Orphan)));
    Err(Halt::Write(Batch { writes, in_order: true }, Some(Note::Go(Turn::Next))))
}

/// They are paused and their ReplicaSets are parked, so a write to one meanwhile takes no pod away.
pub fn hold_others(cx: &Context) -> Progress {
    park::mark(cx)?;
    let standing = cx.standing_sources()?;
    apply(standing.iter().filter_map(|source| reserve(source)))?;
    apply(standing.iter().map(|source| Write::delete(source, Propagation::Orphan)))
}

/// Waits without our finalizer, under which a user's orphaning delete would look like ours.
pub fn await_last_checks(cx: &Context) -> Recording {
    unreserve_name(cx)?;
    let checked = last_checks(cx);
    if matches!(checked, Err(Halt::Wait(_) | Halt::Block(_))) {
        canary::discard(cx)?;
    }
    checked?;
    Ok(canary::prove(cx)?)
}

fn disown(owner: &Object, children: Vec<&Object>) -> Progress {
    let strip =
        |child: &Object| Write::edit(child, |child| child.replace_owners(|o| o.uid == owner.uid(), None));
    apply(children.into_iter().filter(|child| child.is_owned_by(owner.uid())).filter_map(strip))
}

/// Passes once its controller has stopped and let go of everything.
fn until_let_go(cx: &Context, workload: &Object) -> Progress {
    if workload.finalizers().contains(&ORPHANING) {
        // It takes the pods of a StatefulSet or DaemonSet one at a time.
        let pods = if workload.kind == Kind::Deployment { Vec::new() } else { cx.source_pods()? };
        let left = pods
            .iter()
            .filter(|pod| pod.is_controlled_by(workload.uid()))
            .count()
            .next_multiple_of(PODS_PER_REPORT);
        let count = if pods.len() > PODS_PER_REPORT {
            format!("; at most {left} of {} pods are left", pods.len())
        } else {
            String::new()
        };
        return Err(Halt::Wait(format!("the garbage collector to orphan the children of {workload}{count}")));
    }
    // The collector works from a cache too. What it missed would be deleted with the workload.
    let mut missed = cx.view.find_all(cx.snapshot.owned.iter().map(|(identity, _)| identity))?;
    let owes_report = workload.kind == Kind::StatefulSet && !workload.is_observed();
    if workload.kind == Kind::Deployment {
        missed.extend(cx.marked_sets()?.into_iter().chain(cx.sets_of(workload)?));
    } else {
        // Revisions are lent to it until it reports. One made since the hold has no pod, and goes with it.
        if !owes_report {
            missed.extend(revisioned::present(cx)?);
        }
        for pod in cx.source_pods()?.into_iter().filter(|pod| pod.is_controlled_by(workload.uid())) {
            missed.extend(cx.view.get_same(Kind::Pod, &pod.name, &pod.uid)?);
        }
    }
    disown(workload, missed)?;
    if owes_report {
        return revisioned::await_report(cx, workload);
    }
    // A deleted DaemonSet reports nothing; the collector, which shares its cache, has to vouch for it.
    if workload.kind == Kind::DaemonSet {
        return Ok(());
    }
    until_observed([workload])?;
    // A deleted StatefulSet may never count again, but it leaves its pods alone from here on.
    until(workload.kind == Kind::StatefulSet || workload.counted_replicas() == 0, || {
        format!("Kubernetes to see that {workload} has no pods any more")
    })
}

pub fn await_let_go(cx: &Context) -> Progress {
    let source = &cx.snapshot.source;
    // For a child that was made just before the hold.
    apply(anchor::castings(cx)?)?;
    if cx.snapshot.is_deployment() {
        // Until this is done, a PUT that drops the finalizers would have the pods collected.
        together(cx.snapshot.sources().map(|source| disown(source, cx.marked_sets()?)))?;
    }
    disruption::park_the_rest(cx)?;
    together(cx.sources()?.into_iter().map(|held| until_let_go(cx, held)))?;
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
    apply(live().filter_map(|d| reserve(d)))?;
    apply(live().map(|d| Write::delete(d, Propagation::Orphan)))?;
    together(replacements.iter().map(|d| until_let_go(cx, d)))?;
    apply(replacements.iter().filter_map(|d| unreserve(d)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::memory::object;
    use crate::migration::testing::{Story, TOKEN, service};

    fn canary() -> Object {
        object(Kind::ControllerRevision, "reselect-canary-token", "", json!({}))
    }

    #[test]
    fn only_an_orphaning_delete_counts_as_ours() {
        let story = Story::in_place("app=site").and([canary()]);
        let (source, set) = (story.source(), story.set().marked(TOKEN));
        let deleted = source.clone().finalized(&[keys::HOLD_FINALIZER]).deleted();
        for (name, source, set, landed) in [
            ("not deleted", source, set.clone(), false),
            ("by the user", deleted.clone(), set.clone(), false),
            (
                "being orphaned",
                deleted.clone().finalized(&[keys::HOLD_FINALIZER, ORPHANING]),
                set.clone(),
                true,
            ),
            ("orphaned", deleted.clone(), set.clone().unowned(), true),
            (
                "cascading",
                deleted.clone().finalized(&[keys::HOLD_FINALIZER, "foregroundDeletion"]),
                set.clone().unowned(),
                false,
            ),
        ] {
            let outcome = story.and([source, set]).outcome(|cx| until(has_landed(cx)?, String::new));
            assert_eq!(outcome == "done", landed, "{name}");
        }
        let anchored = set.unowned().anchored();
        let cascaded = story.and([deleted, anchored]).without(Kind::ControllerRevision, canary().name());
        assert_eq!(cascaded.after(unreserve_name).set().owners(), [story.source().as_controller()]);
    }

    #[test]
    fn a_held_stateful_set_has_its_revisions_only_until_it_reports() {
        let revision = object(Kind::ControllerRevision, "web-1", "app=web", json!({}));
        let (orphan, lent) = (revision.clone(), revision.under(Kind::StatefulSet, "web"));
        let mut story = Story::of(Kind::StatefulSet, "app=site", "InPlace");
        story.snapshot.revisions = vec![lent.clone()];
        let story = story.without(Kind::Pod, "web-0").without(Kind::Pod, "web-1");
        for (observed, woken, revision, outcome) in [
            (2, "", &orphan, "patch ControllerRevision web-1"),
            (2, "", &lent, "patch StatefulSet web"),
            (2, "wake 1 at -10000", &lent, "patch StatefulSet web"),
            (2, "wake 1 at 0", &lent, "sleep 10s"),
            (2, "wake 3 at -10000", &lent, "sleep 30s"),
            (3, "", &lent, "patch ControllerRevision web-1"),
            (3, "", &orphan, "done"),
        ] {
            let conditions = json!([{"type": "reselect.io/Woken", "status": "True", "message": woken}]);
            let status = json!({"observedGeneration": observed, "conditions": conditions});
            let state = json!({"metadata": {"generation": 3}, "status": status});
            let held = story.source().finalized(&[keys::HOLD_FINALIZER]).deleted().with(state);
            let story = story.and([held.clone(), revision.clone()]);
            assert_eq!(story.outcome(|cx| until_let_go(cx, &held)), outcome, "{observed} {woken}");
        }
    }

    #[test]
    fn the_source_is_deleted_only_when_every_last_check_passes() {
        let story = Story::in_place("app=site");
        let source = story.source().finalized(&[keys::HOLD_FINALIZER]);
        let ready = story.and([source.clone(), story.set().marked(TOKEN), canary()]);
        assert_eq!(ready.outcome(hold), "patch ReplicaSet web-1, delete Deployment web, then Next");
        let mut refused = ready.clone();
        refused.cluster.refuses.push("create Deployment web");
        let policy = object(
            Kind::NetworkPolicy,
            "late",
            "",
            json!({"spec": {"podSelector": {"matchLabels": {"app": "web"}}}}),
        );
        let changed = |patch| ready.and([source.clone().with(patch)]);
        for (story, deleting, waiting) in [
            (refused, "record NotYet", "RequestRefused"),
            (
                ready.without(Kind::ControllerRevision, canary().name()),
                "record NotYet",
                "create ControllerRevision reselect-canary-token",
            ),
            (ready.and([policy]), "record NotYet", "NetworkPolicyBlocked"),
            (
                changed(json!({"metadata": {"finalizers": [keys::HOLD_FINALIZER, "theirs"]}})),
                "record NotYet",
                "ForeignFinalizer",
            ),
            (
                changed(json!({"metadata": {"generation": 2}})),
                "record NotYet",
                "wait for Kubernetes to act on the last change to Deployment web",
            ),
            (changed(json!({"spec": {"replicas": 3}})), "record Snapshot", "record Snapshot"),
            (ready.and([service("late", "app=web")]), "record Snapshot", "record Snapshot"),
            (ready.and([story.set()]), "patch ReplicaSet web-1", "patch ReplicaSet web-1"),
            (ready.and([source.clone().deleted()]), "record NotYet", "WorkloadDeleted"),
        ] {
            assert_eq!(story.outcome(hold), deleting);
            let unreserved = story.after(unreserve_name).without(Kind::ControllerRevision, canary().name());
            assert_eq!(unreserved.outcome(await_last_checks), waiting);
        }
    }
}
