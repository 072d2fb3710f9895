//! ReplicaSets and pods without a controller. Whatever has one is never touched.

use serde_json::json;

use super::context::{Context, is_parked};
use super::handover::park;
use super::snapshot::{Identity, Snapshot, Target};
use super::{Blocker, Progress, Propagation, View, Write, apply, until};
use crate::api::{OrphanPolicy, Reason, keys};
use crate::labels::Labels;
use crate::object::{Kind, LABELS, Object, Pod};

/// Without a controller, and not just in the middle of another migration's hand-over.
fn is_orphan(set: &Object) -> bool {
    set.controller().is_none() && !set.is_deleting() && set.label(keys::MIGRATION).is_none()
}

/// The orphaned ReplicaSets and pods of the workload of this name.
pub fn find<'a>(
    view: &'a View,
    snapshot: &Snapshot,
    name: &str,
) -> Progress<(Vec<&'a Object>, Vec<&'a Pod>)> {
    let mut selectors = vec![snapshot.source.selector()];
    selectors.extend(snapshot.targets.iter().map(|t| t.change.selector.clone()));
    let matches = |labels: &Labels| selectors.iter().any(|selector| selector.matches(labels));
    let named = |set: &Object| {
        set.label(keys::POD_TEMPLATE_HASH).is_some_and(|hash| set.name() == format!("{name}-{hash}"))
    };
    let sets = view.outlines(Kind::ReplicaSet)?.iter();
    let sets = sets
        .filter(|set| is_orphan(set) && (matches(&set.labels()) || snapshot.is_deployment() && named(set)));
    let shared = crate::labels::common(selectors.iter().map(|selector| &selector.match_labels));
    let pods = view.pods(shared.into())?.iter();
    Ok((
        sets.collect(),
        pods.filter(|pod| pod.is_live && pod.controller().is_none() && matches(&pod.labels)).collect(),
    ))
}

fn is_selected(snapshot: &Snapshot, labels: &Labels) -> bool {
    snapshot.targets.iter().any(|target| target.change.selector.matches(labels))
}

fn set_blocker(set: &Object, cure: &str) -> Blocker {
    Reason::OrphanWouldBeAdopted.because(format!(
        "{set} has no controller and matches the new selector, so Kubernetes would adopt it and scale its pods away. {cure}"
    ))
}

/// Orphans that Kubernetes would take and kill as soon as the new selector exists.
pub fn blockers(cx: &Context, sets: &[&Object], pods: &[&Pod]) -> Progress<Vec<Blocker>> {
    let snapshot = cx.snapshot;
    let retained = snapshot.is_deployment() && cx.spec.orphan_policy == OrphanPolicy::Retain;
    let doomed =
        sets.iter().filter(|set| retained && set.replicas() > 0 && is_selected(snapshot, &set.labels()));
    let mut blockers: Vec<_> = doomed
        .map(|set| set_blocker(set, "Set spec.orphanPolicy to Adopt or Delete, or change its labels."))
        .collect();
    let own_sets = if snapshot.is_deployment() { cx.source_sets()? } else { Vec::new() };
    let claimed = |pod: &Pod| match snapshot.source.kind {
        Kind::DaemonSet => true,
        Kind::StatefulSet => pod
            .name
            .rsplit_once('-')
            .is_some_and(|(set, n)| set == snapshot.source.name() && n.parse::<u32>().is_ok()),
        _ => own_sets
            .iter()
            .any(|set| set.label(keys::POD_TEMPLATE_HASH) == pod.label(keys::POD_TEMPLATE_HASH)),
    };
    blockers.extend(pods.iter().filter(|pod| is_selected(snapshot, &pod.labels) && claimed(pod)).map(|pod| {
        Reason::OrphanWouldBeAdopted.because(format!(
            "Pod {} has no controller and matches the new selector, so Kubernetes would adopt it and might delete it or another pod. Delete it or change its labels.",
            pod.name
        ))
    }));
    Ok(blockers)
}

/// A last look before a Deployment with this target's selector is created.
pub fn guard_against_adoption(cx: &Context, target: &Target) -> Progress {
    let mut sets = cx.view.list(Kind::ReplicaSet, cx.any_target())?.iter();
    let doomed = sets.find(|set| {
        let loose =
            set.controller().is_none() && !set.is_deleting() && set.label(keys::MIGRATION) != Some(cx.token);
        loose && set.replicas() > 0 && target.change.selector.matches(&set.labels())
    });
    doomed.map_or(Ok(()), |set| Err(set_blocker(set, "Delete it or change its labels.").into()))
}

/// The listed orphans that nobody has claimed since.
fn remaining<'a>(cx: &Context<'a>, only: fn(&&Identity) -> bool) -> Progress<Vec<&'a Object>> {
    let mut found = cx.find_all(cx.snapshot.orphans.iter().filter(only))?;
    found.retain(|orphan| !orphan.is_deleting() && (orphan.controller().is_none() || is_parked(orphan)));
    Ok(found)
}

fn is_set(identity: &&Identity) -> bool {
    identity.kind == Kind::ReplicaSet
}

/// Keeps an empty replacement from adopting a running orphan and scaling it to 0 on the spot.
pub fn shelter(cx: &Context) -> Progress {
    if cx.spec.orphan_policy == OrphanPolicy::Retain {
        return Ok(());
    }
    let namespace = cx.namespace()?;
    let exposed = remaining(cx, is_set)?.into_iter().filter(|set| is_selected(cx.snapshot, &set.labels()));
    apply(exposed.filter_map(|set| park::write(set, namespace)))
}

pub fn unshelter(cx: &Context) -> Progress {
    let sheltered = remaining(cx, is_set)?.into_iter();
    apply(sheltered.filter_map(|set| Write::edit(set, |set| set.replace_owners(park::is_parking, None))))
}

fn adoption(orphan: &Object, target: &Target, owner: &Object) -> Option<Write> {
    if orphan.kind == Kind::Pod || owner.kind != Kind::Deployment {
        return Write::edit(orphan, |orphan| orphan.replace_owners(|_| false, [owner.as_owner()]))
            .filter(|_| !orphan.is_owned_by(owner.uid()));
    }
    Write::edit(orphan, |set| {
        set.set(LABELS, json!(target.change.apply(&orphan.labels())));
        // Its number belongs to another history, and would make it the target of `rollout undo`.
        set.set_annotation(keys::REVISION, None);
        set.replace_owners(park::is_parking, [owner.as_controller()]);
    })
}

/// Carries out the policy, once the targets can do without the orphans' pods.
pub fn settle(cx: &Context) -> Progress {
    let finals: Option<Vec<_>> = cx.finals()?.into_iter().collect();
    let Some(finals) = finals.filter(|_| !cx.wants_out() && cx.spec.orphan_policy != OrphanPolicy::Retain)
    else {
        return unshelter(cx);
    };
    let owners: Vec<_> = cx.snapshot.targets.iter().zip(finals).collect();
    let mut writes = Vec::new();
    for orphan in remaining(cx, |_| true)? {
        let selecting = owners.iter().find(|(target, _)| target.change.selector.matches(&orphan.labels()));
        let Some((target, owner)) = selecting.or(owners.get(cx.snapshot.heir())) else { continue };
        if cx.spec.orphan_policy == OrphanPolicy::Delete {
            writes.push(Write::delete(orphan, Propagation::Background));
            continue;
        }
        // A paused Deployment would share its replicas out between the two ReplicaSets.
        let would_shrink = owner.is_paused() && orphan.kind == Kind::ReplicaSet && orphan.replicas() > 0;
        until(!would_shrink, || format!("{owner} to be resumed, so that it can wind down {orphan}"))?;
        writes.extend(adoption(orphan, target, owner));
    }
    for (_, owner) in owners.iter().filter(|_| !writes.is_empty()) {
        until(owner.is_fully_available(), || {
            format!("{owner} to be fully available before the orphans are touched")
        })?;
    }
    apply(writes)
}
