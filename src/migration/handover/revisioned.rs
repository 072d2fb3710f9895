//! Relabelling a StatefulSet or DaemonSet. Its controller restarts every pod whose revision is not
//! the template's, so each revision is made again with the new labels and the old name and hash.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::canary;
use crate::api::keys;
use crate::dependents::evidence;
use crate::engine::{Progress, Propagation, Query, Write, apply, until, until_time};
use crate::migration::context::{Context, until_observed};
use crate::migration::quota;
use crate::migration::state::{Snapshot, Target};
use crate::object::{Identity, Kind, Object, Pod, managed_fields};
use crate::workload::parking::{anchor_for, is_parking, parking};
use crate::workload::revision;

pub const UPDATE_STRATEGY: &str = "/spec/updateStrategy";
const CURRENT_REVISION: &str = "/status/currentRevision";
const WOKEN: &str = "reselect.io/Woken";
/// A report conflicts until the controller's cache has the latest wake, so each pause is twice the last.
const MILLISECONDS_TO_SECOND_WAKE: i64 = 10_000;

/// For a kubelet to remove a pod whose grace period is over.
const SECONDS_TO_GO: i64 = 10;

/// What the snapshot needs of a StatefulSet or DaemonSet besides the object itself.
#[derive(Default)]
pub struct History {
    revisions: Vec<Object>,
    current: Option<String>,
    adopted_pods: Vec<String>,
}

impl History {
    pub fn of(cx: &Context, source: &Object) -> Progress<Self> {
        if source.kind == Kind::Deployment {
            return Ok(Self::default());
        }
        let all = cx.view.list(Kind::ControllerRevision, source.selector())?.iter();
        let revisions = all.filter(|r| r.is_controlled_by(source.uid())).map(|revision| {
            let mut copy = revision.fresh();
            copy.set("/metadata/uid", revision.uid());
            copy.unanchor();
            copy
        });
        let prefix = format!("{}-", source.name());
        let pods = cx.source_pods()?.into_iter();
        let unnamed =
            pods.filter(|pod| pod.generate_name != prefix || pod.label(keys::REVISION_HASH).is_none());
        Ok(Self {
            revisions: revisions.collect(),
            current: source.at(CURRENT_REVISION).as_str().map(Into::into),
            adopted_pods: unnamed.map(|pod| pod.uid.clone()).collect(),
        })
    }

    pub fn record(self, snapshot: &mut Snapshot) {
        snapshot.revisions = self.revisions;
        snapshot.current_revision = self.current;
        snapshot.adopted_pods = self.adopted_pods;
    }
}

/// The revisions of the snapshot that have not been deleted yet.
pub fn originals<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    let identities: Vec<Identity> = cx.snapshot.revisions.iter().map(Into::into).collect();
    cx.view.find_all(identities.iter())
}

/// Whatever has the revisions' names now.
pub(super) fn present<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    let names = || cx.snapshot.revisions.iter().map(Object::name);
    cx.view.prefetch(names().map(|name| Query::Get(Kind::ControllerRevision, name.into())))?;
    names().filter_map(|name| cx.view.get(Kind::ControllerRevision, name).transpose()).collect()
}

pub fn wake(set: &Object, message: &str) -> Option<Write> {
    let conditions = json!([{"type": WOKEN, "status": "True", "message": message}]);
    Write::edit(set, |set| set.set("/status/conditions", conditions)).map(Write::of_status)
}

/// A deleted StatefulSet's controller fails, before it reports, at any revision that it would have to adopt.
pub(super) fn await_report(cx: &Context, held: &Object) -> Progress {
    let revisions = cx.view.list(Kind::ControllerRevision, held.selector())?.iter();
    let owner = OwnerReference { controller: Some(true), ..held.as_owner() };
    let lend = |revision: &mut Object| revision.replace_owners(|o| o.uid == owner.uid, [owner.clone()]);
    apply(revisions.filter(|r| r.controller().is_none()).filter_map(|r| Write::edit(r, lend)))?;
    // It doesn't watch revisions, and its next try may be a quarter of an hour away. A write to the
    // StatefulSet wakes it, but perhaps before its cache has them, so there are more.
    let last = held.condition(WOKEN).and_then(|text| text.strip_prefix("wake ")?.split_once(" at "));
    let (count, at) =
        last.and_then(|(count, at)| count.parse().ok().zip(at.parse().ok())).unwrap_or((0u32, i64::MIN));
    let (next, now) =
        (at.saturating_add(MILLISECONDS_TO_SECOND_WAKE << (count.clamp(1, 7) - 1)), cx.now.as_millisecond());
    apply(wake(held, &format!("wake {} at {now}", count.saturating_add(1))).filter(|_| next <= now))?;
    until_time(next, cx.now, || format!("Kubernetes to act on the last change to {held}"))
}

/// Nothing would replace it during the hand-over. One that outlasts its grace period may never go.
pub(super) fn until_none_is_stopping(cx: &Context) -> Progress {
    cx.source_pods()?.into_iter().try_for_each(|pod| {
        let is_stopping =
            pod.grace_ends.is_some_and(|end| cx.now.as_second() <= end.saturating_add(SECONDS_TO_GO));
        until(!is_stopping, || format!("Pod {} to stop and be replaced", pod.name))
    })
}

pub fn relabel_pods(cx: &Context) -> Progress {
    let (pods, namespace) = (cx.source_pods()?, cx.namespace_object()?);
    let relabel = |pod: &Pod, target: &Target| {
        let labels = target.change.apply(&pod.labels);
        let owner = match cx.parks_pods() {
            true => pod.controller().is_none().then(|| parking(namespace)),
            false => anchor_for(pod, &labels, namespace),
        };
        Write::pod_with_owners(pod, &labels, None, owner)
    };
    let targets = cx.snapshot.targets.iter();
    evidence::patch_pods(targets.flat_map(|target| pods.iter().map(move |pod| (*pod, relabel(pod, target)))))
}

/// The snapshot's revisions as the successor needs them.
fn relabelled(cx: &Context) -> Vec<Object> {
    let (relabeller, revisions) = (cx.snapshot.relabeller(0), cx.snapshot.revisions.iter());
    let changes = relabeller.changes.iter();
    changes
        .flat_map(|change| revisions.clone().map(|old| revision::relabelled(old, &relabeller, change)))
        .collect()
}

/// Whether neither a pod nor the template is at this revision.
fn is_history(cx: &Context, pods: &[&Pod], revision: &Object) -> bool {
    let (snapshot, hash) = (cx.snapshot, revision::pod_hash(revision, cx.snapshot.source.kind));
    snapshot.revisions.iter().any(|later| later.count("/revision") > revision.count("/revision"))
        && snapshot.current_revision.as_deref() != Some(revision.name())
        && pods.iter().all(|pod| pod.label(keys::REVISION_HASH) != Some(hash))
}

/// The oldest first.
pub fn expendable<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    let (mut present, pods) = (present(cx)?, cx.source_pods()?);
    present.retain(|revision| is_history(cx, &pods, revision));
    present.sort_by_key(|revision| revision.count("/revision"));
    Ok(present)
}

/// Leaves out the history that a quota has no room for.
fn that_fit(cx: &Context, mut missing: Vec<Object>) -> Progress<Vec<Object>> {
    let Some(room) = quota::room(cx.view, Kind::ControllerRevision)? else { return Ok(missing) };
    let pods = cx.source_pods()?;
    missing.sort_by_key(|revision| (is_history(cx, &pods, revision), -revision.count("/revision")));
    let mut places = 0..room.soon;
    missing.retain(|revision| places.next().is_some() || !is_history(cx, &pods, revision));
    Ok(missing)
}

pub fn recreate(cx: &Context) -> Progress {
    let (originals, present) = (originals(cx)?, present(cx)?);
    // Even a deleted StatefulSet makes its revision again, old labels and all, if it finds none.
    // A collector that lags may have taken its owner off, too.
    let wanted = relabelled(cx);
    let differs =
        |r: &Object| wanted.iter().any(|new| new.name() == r.name() && new.at("/data") != r.at("/data"));
    let outdated = present
        .iter()
        .filter(|r| originals.contains(r) || r.is_owned_by(cx.snapshot.source.uid()) || differs(r));
    apply(outdated.map(|old| Write::delete(old, Propagation::Background)))?;
    let namespace = cx.namespace_object()?;
    let missing = wanted.into_iter().filter(|new| present.iter().all(|r| r.name() != new.name()));
    apply(that_fit(cx, missing.collect())?.into_iter().map(|mut revision| {
        if cx.parks_pods() {
            revision.park(namespace)
        } else {
            revision.anchor(namespace)
        }
        revision.replace_owners(|_| false, [canary::missing_owner(cx)]);
        Write::create(revision)
    }))
}

/// A successor that found no pods or no revisions in its caches would make its own.
pub fn await_caches(cx: &Context) -> Progress {
    let (pods, mut changes) = (cx.target_pods()?, cx.snapshot.targets.iter().map(|target| &target.change));
    // Otherwise a rollback that follows at once would take a cache that still has the old labels for a current one.
    match changes.find(|change| change.set().is_empty() && !change.is_empty()) {
        Some(removal) => evidence::until_labels_gone(cx.view, cx.prober(), &pods, &removal.retired())?,
        None => evidence::until_pods_seen(cx.view, cx.prober(), &pods)?,
    }
    // The collector shares the revision cache, and removes an owner that doesn't exist once it has the revision.
    present(cx)?.into_iter().try_for_each(|revision| {
        let is_seen = !revision.is_owned_by(&canary::missing_owner(cx).uid);
        until(is_seen, || format!("the garbage collector to see {revision}"))
    })
}

/// Gives the successor what it can't adopt by itself. With no successor, what is parked is set free.
fn hand_to(cx: &Context, workload: Option<&Object>) -> Progress {
    let is_loose =
        |revision: &&Object| revision.is_parked() || workload.is_some() && revision.controller().is_none();
    apply(present(cx)?.into_iter().filter(is_loose).filter_map(|r| Write::edit(r, |r| r.unpark(workload))))?;
    apply(cx.target_pods()?.into_iter().filter_map(|pod| {
        let parking = pod.controller().filter(|owner| is_parking(owner))?;
        Write::pod_with_owners(pod, &pod.labels, Some(parking), workload.map(Object::as_controller))
    }))
}

/// Lets the successor update pods again, once it agrees that they are as up to date as they were.
pub fn adopt(cx: &Context) -> Progress {
    let successor = cx.successors()?.into_iter().flatten().next();
    hand_to(cx, successor)?;
    let Some(workload) = successor else { return Ok(()) };
    let (revisions, pods) = (present(cx)?, cx.target_pods()?);
    until_observed([workload])?;
    let live = || pods.iter().filter(|pod| pod.is_live);
    for pod in live() {
        until(pod.is_controlled_by(workload.uid()), || format!("{workload} to adopt Pod {}", pod.name))?;
    }
    if !managed_fields::is_ours(workload, &format!("{UPDATE_STRATEGY}/type")) {
        return Ok(());
    }
    let pods_at =
        |hash: &str| live().filter(|pod| pod.label(keys::REVISION_HASH) == Some(hash)).count() as i64;
    // Below a partition, a pod that dies must come back at the revision that it had.
    if let Some(current) = cx.snapshot.current_revision.as_deref().filter(|current| pods_at(current) > 0) {
        let updated_since = revisions.iter().all(|revision| revision.name() != current);
        if !updated_since {
            apply(Write::edit(workload, |w| w.set(CURRENT_REVISION, current)).map(Write::of_status))?;
            until(workload.count("/status/currentReplicas") >= pods_at(current), || {
                format!("{workload} to count its pods at revision {current}")
            })?;
        }
    }
    // Going by the snapshot, a revision that got lost keeps the pods under OnDelete.
    let wanted = relabelled(cx);
    let latest =
        wanted.iter().filter(|r| revision::is_current(r, workload)).max_by_key(|r| r.count("/revision"));
    let up_to_date = match latest.map(|latest| revision::pod_hash(latest, workload.kind)) {
        None => 0,
        // A DaemonSet counts the oldest pod of a node, and only on nodes where it still wants one.
        Some(hash) if workload.kind == Kind::DaemonSet => {
            let outdated: HashSet<_> = live()
                .filter(|pod| pod.label(keys::REVISION_HASH) != Some(hash))
                .map(|pod| &pod.node)
                .collect();
            let nodes: HashSet<_> = live().map(|pod| &pod.node).collect();
            (nodes.len() - outdated.len()) as i64 - workload.count("/status/numberMisscheduled")
        }
        Some(hash) => pods_at(hash),
    };
    until(workload.updated_replicas() >= up_to_date, || {
        format!("{workload} to find {up_to_date} of its pods up to date")
    })?;
    apply(Write::edit(workload, |w| w.set(UPDATE_STRATEGY, cx.snapshot.source.at(UPDATE_STRATEGY).clone())))
}
