//! Fits a migration into its quotas. Dry runs try one object at a time, so it counts all that it needs before the
//! hold. If the room goes afterwards, history and our own records give way.

use super::deployment::replica_sets;
use super::{canary, revisioned};
use crate::api::keys;
use crate::dependents::evidence;
use crate::engine::{Blocker, Halt, Progress, Propagation, Write, apply, until};
use crate::labels::Selector;
use crate::migration::autoscalers;
use crate::migration::context::Context;
use crate::migration::quota::{any, room, shortage};
use crate::migration::state::{Note, Recording, stored};
use crate::object::{Kind, Object};

/// Besides a lock for each source: the canary, the snapshot in force and the one that takes its place.
const RECORDS: usize = 3;

/// The room that has to be there at the hold. It is none where what goes makes room for what comes: a StatefulSet's
/// revisions for their copies, a roll's replacements for the successors, and the canary for a record.
fn needs_of_the_hand_over(cx: &Context) -> Progress<Vec<(Kind, usize)>> {
    let (snapshot, mut needs) = (cx.snapshot, vec![(cx.view.records(), 0)]);
    needs.extend((!snapshot.is_deployment()).then_some((Kind::ControllerRevision, 0)));
    if snapshot.is_rolling() {
        needs.extend([(Kind::ReplicaSet, 0), (Kind::Deployment, 0)]);
    } else if snapshot.is_deployment() {
        let renamed =
            snapshot.targets.iter().filter(|t| snapshot.sources().all(|source| source.name() != t.name));
        let created =
            [(Kind::ReplicaSet, replica_sets::most_copies_at_once(cx)?), (Kind::Deployment, renamed.count())];
        needs.extend(created.into_iter().filter(|(_, need)| *need > 0));
    }
    Ok(needs)
}

/// For a migration that has yet to start. It may have its lock from an earlier try.
pub fn blocker(cx: &Context) -> Progress<Option<Blocker>> {
    if !any(cx.view)? {
        return Ok(None);
    }
    let (sources, targets) = (cx.snapshot.sources().count(), cx.snapshot.targets.len());
    let stored = cx.view.list(cx.view.records(), cx.ours())?.len();
    let mut needs = vec![(cx.view.records(), (sources + RECORDS).saturating_sub(stored))];
    if cx.snapshot.is_rolling() {
        needs.extend([(Kind::Deployment, targets), (Kind::ReplicaSet, targets)]);
    }
    let scalers = autoscalers::survey(cx)?.following.into_iter().filter(|_| targets > sources);
    needs.extend(scalers.map(|(_, scaler)| (scaler.kind, targets - sources)));
    shortage(cx.view, [needs, needs_of_the_hand_over(cx)?].concat())
}

/// The last check before the hold. Nothing could give way for the probe, so it is made while there is room.
pub fn until_hand_over_fits(cx: &Context) -> Progress {
    if !any(cx.view)? {
        return Ok(());
    }
    let probe = evidence::probe(cx.prober(), &Selector::label(keys::BRIDGE, cx.token).match_labels);
    let lacks_probe = (cx.snapshot.bridged || !cx.snapshot.is_deployment())
        && room(cx.view, Kind::Service)?.is_some()
        && cx.view.get(Kind::Service, probe.name())?.is_none();
    let needs = needs_of_the_hand_over(cx)?.into_iter().chain(lacks_probe.then_some((Kind::Service, 1)));
    shortage(cx.view, needs)?.map_or(Ok(()), Err)?;
    apply(lacks_probe.then(|| Write::create(probe)))
}

/// What a held workload can do without, the least needed first.
fn expendable<'a>(cx: &Context<'a>, kind: Kind) -> Progress<Vec<&'a Object>> {
    Ok(match kind {
        Kind::ReplicaSet => replica_sets::expendable(cx)?,
        _ if kind == cx.view.records() => {
            // Other migrations know by the lock that they have to wait.
            let is_alone = stored::of_others(cx.view, cx.token)?.next().is_none();
            let lock = cx.view.get(kind, &stored::lock_name(&cx.spec.workload_ref))?.filter(|lock| {
                is_alone && cx.status.snapshot.as_ref().is_some_and(|named| named.uid != lock.uid())
            });
            let history = revisioned::expendable(cx)?.into_iter().filter(|revision| revision.kind == kind);
            canary::find(cx)?.into_iter().chain(history).chain(lock).collect()
        }
        Kind::ControllerRevision => revisioned::expendable(cx)?,
        _ => Vec::new(),
    })
}

/// Returns how many may be created now. Where too little can give way it is all, and the server says why not.
fn make_room(cx: &Context, kind: Kind) -> Progress<usize> {
    let Some(room) = room(cx.view, kind)? else { return Ok(usize::MAX) };
    if room.soon <= 0 {
        let spare = expendable(cx, kind)?;
        let enough = spare.get(..=room.soon.unsigned_abs() as usize).unwrap_or_default();
        apply(enough.iter().map(|spare| Write::delete(spare, Propagation::Background)))?;
        return Ok(usize::MAX);
    }
    until(room.now > 0, || format!("{} to count the {} that have gone", room.quota, kind.plural()))?;
    Ok(room.now as usize)
}

/// Fits what a step creates in the hand-over into the room that there is. A step puts first what it needs most.
pub fn into_room<T>(cx: &Context, mut outcome: Recording<T>) -> Recording<T> {
    if let Err(Halt::Record(Note::Snapshot(_)) | Halt::Write(_, Some(Note::Snapshot(_)))) = outcome {
        make_room(cx, cx.view.records())?;
    }
    if let Err(Halt::Write(batch, then)) = &mut outcome
        && let Some(kind) = batch.writes.iter().find(|write| write.is_creation()).map(|write| write.kind)
    {
        let mut places = 0..make_room(cx, kind)?;
        // A batch with a note counts only whole.
        batch.writes.retain(|write| then.is_some() || !write.is_creation() || places.next().is_some());
    }
    outcome
}
