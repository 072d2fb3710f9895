//! ReplicaSets and pods without a controller. Whatever has one is never touched.

use serde_json::json;

use super::context::Context;
use super::state::{Snapshot, Target, stored};
use crate::api::{OrphanPolicy, Reason, keys};
use crate::engine::{Blocker, Progress, Propagation, Query, View, Write, apply, until};
use crate::labels::Labels;
use crate::object::{Identity, Kind, LABELS, Object, Pod};

/// What has no controller and belongs to the workload by its labels or its name.
pub struct Loose<'a> {
    sets: Vec<&'a Object>,
    pods: Vec<&'a Pod>,
    /// Pods that may be another migration's.
    spared: Vec<&'a Pod>,
}

pub fn find<'a>(cx: &Context<'a>) -> Progress<Loose<'a>> {
    let (snapshot, old) = (cx.snapshot, cx.snapshot.any_source());
    let selectors = Vec::from_iter(snapshot.sources().map(Object::selector));
    let matches =
        |labels: &Labels| selectors.iter().any(|old| old.matches(labels)) || is_selected(snapshot, labels);
    let named = |set: &Object| {
        let has_name = |hash| cx.spec.sources().any(|source| set.name() == format!("{source}-{hash}"));
        snapshot.is_deployment() && set.label(keys::POD_TEMPLATE_HASH).is_some_and(has_name)
    };
    let sets = cx.view.outlines(Kind::ReplicaSet)?.iter().filter(|set| {
        // A marked one is in the middle of a hand-over.
        let is_loose =
            set.controller().is_none() && !set.is_deleting() && set.label(keys::MIGRATION).is_none();
        is_loose && (matches(&set.labels()) || named(set))
    });
    cx.view.prefetch([old.clone(), cx.any_target()].map(Query::Pods))?;
    let new = cx.view.pods(cx.any_target())?.iter().filter(|pod| !old.matches(&pod.labels));
    let pods = cx.view.pods(old.clone())?.iter().chain(new);
    let mut loose = Loose { sets: sets.collect(), pods: Vec::new(), spared: Vec::new() };
    for pod in pods.filter(|pod| pod.is_live && pod.controller().is_none() && matches(&pod.labels)) {
        match may_be_in_hand_over(cx.view, cx.token, &pod.labels)? {
            true => loose.spared.push(pod),
            false => loose.pods.push(pod),
        }
    }
    Ok(loose)
}

impl Loose<'_> {
    pub fn orphans(&self) -> Vec<Identity> {
        let pods = self.pods.iter().map(|pod| Identity {
            kind: Kind::Pod,
            name: pod.name.clone(),
            uid: pod.uid.clone(),
        });
        self.sets.iter().map(|set| Identity::from(*set)).chain(pods).collect()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.spared.iter().map(|pod| {
            format!("Pod {} has no controller, but is left alone because another migration may be handing it over", pod.name)
        })
    }
}

/// The pods of a StatefulSet or DaemonSet have no controller and no mark during its hand-over.
fn may_be_in_hand_over(view: &View, token: &str, pod: &Labels) -> Progress<bool> {
    let has_pod = |other: &Snapshot| {
        !other.is_deployment() && (other.source.selector().matches(pod) || is_selected(other, pod))
    };
    Ok(stored::of_others(view, token)?.any(|other| other.as_ref().is_none_or(has_pod)))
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
pub fn blockers(cx: &Context, Loose { sets, pods, spared }: &Loose) -> Progress<Vec<Blocker>> {
    let snapshot = cx.snapshot;
    let retained = snapshot.is_deployment() && cx.spec.orphan_policy == OrphanPolicy::Retain;
    let doomed =
        sets.iter().filter(|set| retained && set.replicas() > 0 && is_selected(snapshot, &set.labels()));
    let mut blockers: Vec<_> = doomed
        .map(|set| set_blocker(set, "Set spec.orphanPolicy to Adopt or Delete, or change its labels."))
        .collect();
    let own_sets = if snapshot.is_deployment() { cx.source_sets()? } else { Vec::new() };
    let adopts = |pod: &Pod| match snapshot.source.kind {
        Kind::DaemonSet => true,
        Kind::StatefulSet => pod
            .name
            .rsplit_once('-')
            .is_some_and(|(set, n)| set == snapshot.source.name() && n.parse::<u32>().is_ok()),
        _ => own_sets
            .iter()
            .any(|set| set.label(keys::POD_TEMPLATE_HASH) == pod.label(keys::POD_TEMPLATE_HASH)),
    };
    for (pods, cure) in
        [(pods, "Delete it or change its labels"), (spared, "Wait for the migration that is handing it over")]
    {
        blockers.extend(pods.iter().filter(|pod| is_selected(snapshot, &pod.labels) && adopts(pod)).map(|pod| {
            Reason::OrphanWouldBeAdopted.because(format!(
                "Pod {} has no controller and matches the new selector, so Kubernetes would adopt it and might delete it or another pod. {cure}.",
                pod.name
            ))
        }));
    }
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

/// The listed orphans that nobody has taken since.
fn remaining<'a>(cx: &Context<'a>, only: fn(&&Identity) -> bool) -> Progress<Vec<&'a Object>> {
    let mut found = cx.view.find_all(cx.snapshot.orphans.iter().filter(only))?;
    found.retain(|orphan| {
        let is_marked = orphan.label(keys::MIGRATION).is_some_and(|token| token != cx.token);
        !orphan.is_deleting() && !is_marked && (orphan.controller().is_none() || orphan.is_parked())
    });
    Ok(found)
}

fn is_set(identity: &&Identity) -> bool {
    identity.kind == Kind::ReplicaSet
}

/// Keeps an empty replacement from adopting a running orphan and scaling it to 0 on the spot.
pub fn park(cx: &Context) -> Progress {
    if cx.spec.orphan_policy == OrphanPolicy::Retain {
        return Ok(());
    }
    let namespace = cx.namespace_object()?;
    let exposed = remaining(cx, is_set)?.into_iter().filter(|set| is_selected(cx.snapshot, &set.labels()));
    apply(exposed.filter_map(|set| Write::edit(set, |set| set.park(namespace))))
}

pub fn unpark(cx: &Context) -> Progress {
    let parked = remaining(cx, is_set)?.into_iter();
    apply(parked.filter_map(|set| Write::edit(set, |set| set.unpark(None))))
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
        set.unpark(Some(owner));
    })
}

/// Carries out the policy, once the targets can do without the orphans' pods.
pub fn settle(cx: &Context) -> Progress {
    let successors: Option<Vec<_>> = cx.successors()?.into_iter().collect();
    let Some(successors) =
        successors.filter(|_| !cx.wants_out() && cx.spec.orphan_policy != OrphanPolicy::Retain)
    else {
        return unpark(cx);
    };
    let owners: Vec<_> = cx.snapshot.targets.iter().zip(successors).collect();
    let mut writes = Vec::new();
    for orphan in remaining(cx, |_| true)? {
        // Asked after the pod was read. If a hand-over has ended since, the write's guard fails.
        if orphan.kind == Kind::Pod && may_be_in_hand_over(cx.view, cx.token, &orphan.labels())? {
            continue;
        }
        let selecting = owners.iter().find(|(target, _)| target.change.selector.matches(&orphan.labels()));
        let Some((target, owner)) = selecting.or(owners.get(cx.snapshot.heir(0).unwrap_or_default())) else {
            continue;
        };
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::migration::testing::{Story, pod, stored, workload};

    /// Another migration, of a StatefulSet whose pods have `app=web` too.
    fn other_snapshot() -> Object {
        stored(&Story::of(Kind::StatefulSet, "app=store", "InPlace"), "other", 1)
    }

    fn stray_set(labels: &str) -> Object {
        workload(Kind::ReplicaSet, "stray", labels, 1)
    }

    #[test]
    fn preflight_lists_what_is_loose_and_blocks_on_what_kubernetes_would_take() {
        let named = workload(Kind::ReplicaSet, "web-7", "app=older,pod-template-hash=7", 1);
        let unreadable = other_snapshot().with(json!({"data": {"snapshot": "?"}}));
        let of_a_deployment = stored(&Story::in_place("app=store"), "other", 2);
        let bare = pod("bare", "app=web");
        for (objects, listed, blocks) in [
            (vec![bare.clone()], "bare", false),
            (vec![pod("bare", "app=db")], "", false),
            (vec![bare.clone().deleted()], "", false),
            (vec![bare.clone().under(Kind::DaemonSet, "theirs")], "", false),
            (vec![bare.clone(), other_snapshot()], "", false),
            (vec![bare.clone(), unreadable], "", false),
            (vec![bare, of_a_deployment], "bare", false),
            (vec![pod("bare", "app=site,pod-template-hash=1")], "bare", true),
            (vec![named], "web-7", false),
            (vec![stray_set("app=site")], "stray", true),
            (vec![stray_set("app=site").marked("another")], "", false),
        ] {
            let story = Story::in_place("app=site").without(Kind::Service, "web").and(objects.clone());
            let assessment = story.assessment();
            let names: Vec<_> = assessment.plan.orphans.into_iter().map(|orphan| orphan.name).collect();
            let blocked = assessment.blockers.iter().any(|b| b.reason == Reason::OrphanWouldBeAdopted);
            assert_eq!((names.join(","), blocked), (listed.into(), blocks), "{objects:?}");
        }
    }

    #[test]
    fn the_policy_takes_only_what_is_still_nobodys() {
        let (bare, stray) = (pod("bare", "app=web"), stray_set("app=web"));
        let story = Story::in_place("app=site").and([bare.clone(), stray.clone()]).started();
        let successor =
            workload(Kind::Deployment, "web", "app=site", 2).with(json!({"metadata": {"uid": "new"}}));
        let unready = successor.clone().with(json!({"status": {"availableReplicas": 1}}));
        let mut parked_by_another = stray.marked("another");
        parked_by_another.park(&story.cluster.get(Kind::Namespace, "shop"));
        for (policy, since, expected) in [
            ("Retain", vec![], "done"),
            ("Adopt", vec![], "patch ReplicaSet stray, patch Pod bare"),
            ("Delete", vec![], "delete ReplicaSet stray, delete Pod bare"),
            ("Delete", vec![bare.under(Kind::DaemonSet, "theirs")], "delete ReplicaSet stray"),
            ("Delete", vec![other_snapshot()], "delete ReplicaSet stray"),
            ("Adopt", vec![other_snapshot()], "patch ReplicaSet stray"),
            ("Delete", vec![parked_by_another.clone()], "delete Pod bare"),
            ("Retain", vec![parked_by_another], "done"),
            (
                "Delete",
                vec![unready],
                "wait for Deployment web to be fully available before the orphans are touched",
            ),
        ] {
            let story = story.with_spec(json!({"orphanPolicy": policy})).and([successor.clone()]).and(since);
            assert_eq!(story.outcome(settle), expected, "{policy}");
        }
    }
}
