//! The room that ResourceQuotas leave. Dry runs try one object at a time, so a migration counts all that it needs
//! before the hold. If the room goes afterwards, history and our own records give way.

use super::autoscalers;
use super::context::Context;
use super::handover::deployment::replica_sets;
use super::handover::{canary, revisioned};
use super::state::{Note, Recording, stored};
use crate::api::{Reason, keys};
use crate::dependents::evidence;
use crate::engine::{Blocker, Halt, Progress, Propagation, Query, View, Write, apply, together, until};
use crate::labels::Selector;
use crate::object::{Kind, Object};
use crate::workload::quantity;

/// Besides a lock for each source: the canary, the snapshot in force and the one that takes its place.
const RECORDS: usize = 3;
/// For the records and the further copies of as many migrations as start at once.
const AMPLE: i64 = 32;
const ALL_STORAGE: &str = "requests.storage";
/// In thousandths, like every quantity.
const GIBIBYTE: i128 = 1000 << 30;

fn query() -> Query {
    Query::List(Kind::ResourceQuota, Selector::everything())
}

/// Each limit on one of these resources: its quota, its name, and the most and the used in thousandths.
fn limits<'a, 'k>(view: &'a View, keys: &'k [String]) -> Progress<Vec<(&'a Object, &'k str, i128, i128)>> {
    let mut found = Vec::new();
    for quota in view.if_allowed(query())?.unwrap_or_default() {
        for key in keys {
            let [most, used] = ["/status/hard", "/status/used"].map(|part| quantity(&quota.at(part)[key]));
            found.extend(most.map(|most| (quota, key.as_str(), most, used.unwrap_or_default())));
        }
    }
    Ok(found)
}

/// How many more objects of one kind the tightest quota lets in.
pub struct Room<'a> {
    quota: &'a Object,
    key: String,
    most: i64,
    now: i64,
    /// Once the quota's controller has counted what was deleted.
    pub soon: i64,
}

pub fn room<'a>(view: &'a View, kind: Kind) -> Progress<Option<Room<'a>>> {
    let keys = [format!("count/{}", kind.resource()), kind.resource()];
    let Some((quota, key, most, used)) = limits(view, &keys)?.into_iter().min_by_key(|(_, _, most, _)| *most)
    else {
        return Ok(None);
    };
    let [most, used] = [most, used].map(|count| i64::try_from(count / 1000).unwrap_or(i64::MAX));
    let soon = most - view.outlines(kind)?.len() as i64;
    Ok(Some(Room { quota, key: key.into(), most, now: soon.min(most - used), soon }))
}

fn shortage(view: &View, needs: impl IntoIterator<Item = (Kind, usize)>) -> Progress<Option<Blocker>> {
    for (kind, need) in needs {
        if let Some(Room { quota, key, most, soon, .. }) =
            room(view, kind)?.filter(|room| room.soon < need as i64)
        {
            return Ok(Some(Reason::QuotaExceeded.because(format!(
                "{quota} has room for {} more {}, and the migration needs {need} at once for a while. Raise its {key} to {}.",
                soon.max(0),
                kind.plural(),
                most - soon + need as i64
            ))));
        }
    }
    Ok(None)
}

pub fn any(view: &View) -> Progress<bool> {
    Ok(view.if_allowed(query())?.is_some_and(|quotas| !quotas.is_empty()))
}

/// One on what makes up a workload's history, unless it has room for a copy of everything.
pub fn tight_on_history(view: &View) -> Progress<Option<&Object>> {
    let rooms = together([Kind::ReplicaSet, Kind::ControllerRevision].map(|kind| room(view, kind)))?;
    Ok(rooms
        .into_iter()
        .flatten()
        .find(|room| room.soon < room.most - room.soon + AMPLE)
        .map(|room| room.quota))
}

/// Each that a new pod is charged to, and whether it is over its limit already.
pub fn on_pods(view: &View) -> Progress<Vec<(&Object, bool)>> {
    let is_of_pods = |key: &&String| {
        let is_computing = ["requests.", "limits."].iter().any(|start| key.starts_with(start));
        is_computing && *key != ALL_STORAGE || ["pods", "count/pods", "cpu", "memory"].contains(&key.as_str())
    };
    let quotas = view.if_allowed(query())?.unwrap_or_default().iter();
    let keys = quotas.filter_map(|quota| quota.at("/status/hard").as_object()).flat_map(|hard| hard.keys());
    let keys = Vec::from_iter(keys.filter(is_of_pods).cloned());
    Ok(limits(view, &keys)?.into_iter().map(|(quota, _, most, used)| (quota, used > most)).collect())
}

/// The room that has to be there at the hold. It is none where what goes makes room for what comes: a StatefulSet's
/// revisions for their copies, a roll's replacements for the successors, and the canary for a record.
fn needs_of_the_hand_over(cx: &Context) -> Progress<Vec<(Kind, usize)>> {
    let (snapshot, mut needs) = (cx.snapshot, vec![(Kind::ControllerRevision, 0)]);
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
    let stored = cx.view.list(Kind::ControllerRevision, cx.ours())?.len();
    let mut needs = vec![(Kind::ControllerRevision, (sources + RECORDS).saturating_sub(stored))];
    if cx.snapshot.is_rolling() {
        needs.extend([(Kind::Deployment, targets), (Kind::ReplicaSet, targets)]);
    }
    let scalers = autoscalers::survey(cx)?.following.into_iter().filter(|_| targets > sources);
    needs.extend(scalers.map(|(_, scaler)| (scaler.kind, targets - sources)));
    shortage(cx.view, [needs, needs_of_the_hand_over(cx)?].concat())
}

pub fn warning(view: &View) -> Progress<Option<String>> {
    let lack = "resourcequotas were not checked, for lack of the right to list them";
    Ok(view.if_allowed(query())?.is_none().then(|| lack.into()))
}

/// For claims that are to grow by so much, each with its storage class.
pub fn storage_blocker(view: &View, growth: &[(&str, i128)]) -> Progress<Option<Blocker>> {
    let key_of = |class: &str| format!("{class}.storageclass.storage.k8s.io/requests.storage");
    let keys = Vec::from_iter(growth.iter().flat_map(|(class, _)| [key_of(class), ALL_STORAGE.into()]));
    for (quota, key, most, used) in if keys.is_empty() { Vec::new() } else { limits(view, &keys)? } {
        let counted = growth.iter().filter(|(class, _)| key == ALL_STORAGE || key == key_of(class));
        let need = counted.fold(used, |sum, (_, more)| sum.saturating_add(*more));
        if need > most {
            return Ok(Some(Reason::QuotaExceeded.because(format!(
                "{quota} has no room for all the claims to grow. Raise its {key} to {}Gi.",
                need.saturating_add(GIBIBYTE - 1) / GIBIBYTE
            ))));
        }
    }
    Ok(None)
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
        Kind::ControllerRevision => {
            // Other migrations know by the lock that they have to wait.
            let is_alone = stored::of_others(cx.view, cx.token)?.is_empty();
            let lock = cx.view.get(kind, &stored::lock_name(&cx.spec.workload_ref))?.filter(|lock| {
                is_alone && cx.status.snapshot.as_ref().is_some_and(|named| named.uid != lock.uid())
            });
            canary::find(cx)?.into_iter().chain(revisioned::expendable(cx)?).chain(lock).collect()
        }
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
pub fn fit<T>(cx: &Context, mut outcome: Recording<T>) -> Recording<T> {
    if let Err(Halt::Record(Note::Snapshot(_)) | Halt::Write(_, Some(Note::Snapshot(_)))) = outcome {
        make_room(cx, Kind::ControllerRevision)?;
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
