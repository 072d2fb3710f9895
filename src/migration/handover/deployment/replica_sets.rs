//! Relabelling a Deployment's ReplicaSets and pods. RollingUpdate uses it too, for the history.
//!
//! A ReplicaSet's selector is immutable as well. One that the new labels still satisfy is *kept*.
//! Any other gets a *copy*, and its pods move over in one patch each. Meanwhile both are
//! *gated* with a priority class that doesn't exist, so that neither can make up for missing pods.

use std::collections::HashMap;

use serde_json::json;

use super::deal::redeal;
use crate::api::keys;
use crate::dependents::evidence;
use crate::engine::{Progress, Propagation, Query, Write, apply, until};
use crate::labels::Selector;
use crate::migration::context::{Context, until_observed};
use crate::migration::state::Target;
use crate::object::{Kind, LABELS, Object, Pod};
use crate::workload::REPLICAS;

const PRIORITY_CLASS: &str = "/spec/template/spec/priorityClassName";
const GATE: &str = "reselect-holds-new-pods-back";
const ZONE: &str = "topology.kubernetes.io/zone";
/// Tell the Deployment controller the size that a ReplicaSet was scaled for.
const SIZE_RECORD: [&str; 2] =
    ["deployment.kubernetes.io/desired-replicas", "deployment.kubernetes.io/max-replicas"];

/// Pods of two revisions can't be dealt out to shards that each have one template.
pub fn until_divisible(cx: &Context) -> Progress {
    if cx.snapshot.targets.len() == 1 || cx.snapshot.merges() {
        return Ok(());
    }
    let active = cx.source_sets()?.iter().filter(|set| set.replicas() > 0).count();
    until(active <= 1, || {
        format!("the rollout of {} to finish or be undone before it is split", cx.snapshot.source)
    })
}

/// A target's part of one of the sources' ReplicaSets.
struct Seat<'a> {
    index: usize,
    target: &'a Target,
    size: i64,
}

/// Whether it is one of those whose pods a merge deals out together.
pub fn is_pooled(cx: &Context, set: &Object) -> bool {
    cx.snapshot.merge.iter().flat_map(|merge| &merge.running_sets).any(|uid| uid == set.uid())
}

/// History goes to the heir alone.
fn seats<'a>(cx: &Context<'a>, set: &Object) -> Vec<Seat<'a>> {
    let (source, is_pooled) = (cx.source_of(set), is_pooled(cx, set));
    let sizes = cx.snapshot.shares(if is_pooled { cx.snapshot.total() } else { set.replicas() });
    let seats = cx.snapshot.targets.iter().zip(sizes).enumerate().map(|(index, (target, size))| Seat {
        index,
        target,
        size,
    });
    let heir = cx.snapshot.heir(source);
    seats
        .filter(|seat| {
            if is_pooled {
                seat.target.base == source
            } else {
                set.replicas() > 0 || Some(seat.index) == heir
            }
        })
        .collect()
}

fn relabel(cx: &Context, set: &mut Object, seat: &Seat) {
    let source = cx.source_of(set);
    cx.snapshot.relabel(set, source, seat.target);
    set.set(LABELS, json!(cx.snapshot.change(source, seat.target).apply(&set.labels())));
    set.set_label(keys::MIGRATION, Some(cx.token));
    set.set_label(keys::TARGET, Some(&seat.index.to_string()));
    if cx.snapshot.merges() || cx.snapshot.targets.len() > 1 {
        SIZE_RECORD.iter().for_each(|key| set.set_annotation(key, None));
    }
}

fn gate(set: &mut Object) {
    let class = set.text(PRIORITY_CLASS).to_string();
    set.set_annotation(keys::PRIORITY_CLASS, Some(&class));
    set.set(PRIORITY_CLASS, GATE);
}

pub fn ungate(set: &mut Object) {
    if was_gated(set) {
        let class = set.annotation(keys::PRIORITY_CLASS).filter(|class| !class.is_empty()).map(String::from);
        set.set(PRIORITY_CLASS, class);
        set.set_annotation(keys::PRIORITY_CLASS, None);
    }
}

pub fn is_gated(set: &Object) -> bool {
    set.text(PRIORITY_CLASS) == GATE
}

/// Also if a policy that came after the hold has taken the gate off. Extra pods are then the lesser harm.
fn was_gated(set: &Object) -> bool {
    set.annotation(keys::PRIORITY_CLASS).is_some() || is_gated(set)
}

fn copy_name(cx: &Context, set: &Object, target: &Target) -> String {
    let hash = set.label(keys::POD_TEMPLATE_HASH).unwrap_or("0");
    format!("{}-{hash}", cx.name_for(&target.name, set.uid()))
}

/// At its full size from the start, or it would delete the pods that it is given.
fn copy(cx: &Context, set: &Object, seat: &Seat) -> Object {
    let mut copy = set.fresh();
    copy.set("/metadata/name", copy_name(cx, set, seat.target));
    relabel(cx, &mut copy, seat);
    copy.replace_owners(|owner| cx.snapshot.source_index(&owner.uid).is_some(), None);
    let mut selector = seat.target.change.selector.clone();
    selector.match_labels.extend(set.selector().match_labels.remove_entry(keys::POD_TEMPLATE_HASH));
    copy.set_selector(&selector);
    copy.set(REPLICAS, seat.size);
    if seat.size > 0 {
        gate(&mut copy);
    }
    copy
}

/// One that is to shrink stays at its size until its pods have left, or it would delete them.
fn keep(cx: &Context, set: &mut Object, seat: &Seat) {
    relabel(cx, set, seat);
    if seat.size != set.replicas() {
        set.set(REPLICAS, seat.size.max(set.replicas()));
        gate(set);
    }
}

/// The size at which one of the targets' ReplicaSets ends.
fn final_size(cx: &Context, set: &Object) -> i64 {
    let index = cx.target_of(set).map(|(index, _)| index).filter(|_| is_pooled(cx, set));
    let share = index.and_then(|index| cx.snapshot.shares(cx.snapshot.total()).get(index).copied());
    share.unwrap_or(set.replicas())
}

/// The writes that give one of the sources' ReplicaSets to the targets.
pub fn conversion(cx: &Context, set: &Object) -> Vec<Write> {
    let (seats, source) = (seats(cx, set), cx.source_of(set));
    let write = |seat: &Seat| {
        let is_heir =
            seats.len() == 1 || is_pooled(cx, set) && cx.snapshot.continuation(source) == Some(seat.index);
        let labels = cx.snapshot.change(source, seat.target).apply(&set.template_labels());
        match is_heir && set.selector().matches(&labels) {
            true => Write::edit(set, |set| keep(cx, set, seat)),
            false => Some(Write::create(copy(cx, set, seat))),
        }
    };
    seats.iter().filter_map(write).collect()
}

fn copies(cx: &Context, set: &Object) -> Vec<Write> {
    conversion(cx, set).into_iter().filter(Write::is_creation).collect()
}

/// Each write that puts a gate on a ReplicaSet.
pub fn gatings(cx: &Context) -> Progress<Vec<Write>> {
    let (sets, mut writes) =
        (if cx.snapshot.is_deployment() { cx.source_sets()? } else { Vec::new() }, Vec::new());
    for set in sets.into_iter().filter(|set| set.replicas() > 0) {
        let own = conversion(cx, set);
        let is_left = own.iter().all(Write::is_creation);
        writes
            .extend(own.into_iter().chain(Write::edit(set, gate).filter(|_| is_left)).map(Write::unguarded));
    }
    writes.retain(|write| write.at(PRIORITY_CLASS) == GATE);
    Ok(writes)
}

fn is_idle(cx: &Context, set: &Object) -> bool {
    set.replicas() == 0 && set.counted_replicas() == 0 && !is_pooled(cx, set)
}

/// Where room is short, idle ones are copied one at a time.
pub fn most_copies_at_once(cx: &Context) -> Progress<usize> {
    let (idle, active): (Vec<_>, Vec<_>) = cx.source_sets()?.into_iter().partition(|set| is_idle(cx, set));
    let has_history = idle.iter().any(|set| !copies(cx, set).is_empty());
    Ok(active.iter().map(|set| copies(cx, set).len()).sum::<usize>() + usize::from(has_history))
}

/// The idle ones that have their copies, and then the oldest.
pub fn expendable<'a>(cx: &Context<'a>) -> Progress<Vec<&'a Object>> {
    let sets = cx.marked_sets()?;
    let has_its_copy = |set: &Object| {
        let names = Vec::from_iter(cx.snapshot.targets.iter().map(|target| copy_name(cx, set, target)));
        sets.iter().any(|copy| names.iter().any(|name| name == copy.name()))
    };
    let mut idle = Vec::from_iter(sets.iter().copied().filter(|set| is_idle(cx, set)));
    idle.sort_by_key(|set| (!has_its_copy(set), set.revision()));
    Ok(idle)
}

pub fn convert(cx: &Context) -> Progress {
    let (mut old, new) = cx.old_and_new_sets()?;
    old.sort_by_key(|set| (is_idle(cx, set), -set.revision()));
    apply(old.iter().flat_map(|set| {
        let mut writes = conversion(cx, set);
        writes.retain(|write| new.iter().all(|set| set.name() != write.name));
        // It changes last, because the copies are made from it.
        let has_copies_to_make = writes.len() > 1;
        writes.into_iter().filter(move |write| !has_copies_to_make || write.name != set.name())
    }))?;
    for set in new.iter().filter(|set| is_gated(set) && final_size(cx, set) == set.replicas()) {
        until(set.condition("ReplicaFailure").is_some(), || {
            format!("{set} to be refused new pods, which takes the API server's Priority admission plugin")
        })?;
    }
    let active = old.iter().filter(|set| set.replicas() > 0 && !was_gated(set));
    apply(active.filter_map(|set| Write::edit(set, gate)))?;
    until_observed(old.into_iter().chain(new))
}

/// For each pod of these ReplicaSets, the one among `new` that it is to end in.
fn seating<'a>(
    cx: &Context,
    table: &[&Object],
    new: &[&'a Object],
    pods: &[&'a Pod],
    zone: &impl Fn(&Pod) -> String,
) -> Vec<(&'a Pod, &'a Object)> {
    let mut hands = Vec::new();
    for set in table {
        for seat in seats(cx, set) {
            let name = copy_name(cx, set, seat.target);
            let is_kept =
                |s: &Object| s.uid() == set.uid() && cx.target_of(s).is_some_and(|(i, _)| i == seat.index);
            hands.extend(new.iter().find(|s| s.name() == name || is_kept(s)).map(|s| (*s, seat)));
        }
    }
    let with_home = |pod: &&'a Pod| {
        if let Some(hand) = hands.iter().position(|(set, _)| pod.is_controlled_by(set.uid())) {
            return Some((*pod, Some(hand)));
        }
        let set = table.iter().find(|set| pod.is_controlled_by(set.uid()))?;
        let shard = cx.snapshot.continuation(cx.source_of(set)).filter(|_| is_pooled(cx, set));
        Some((*pod, hands.iter().position(|(_, seat)| Some(seat.index) == shard)))
    };
    let quotas = Vec::from_iter(hands.iter().map(|(set, _)| final_size(cx, set)));
    let dealt = redeal(pods.iter().filter_map(with_home).collect(), &quotas, zone);
    dealt.into_iter().filter_map(|(pod, hand)| Some((pod, hands.get(hand)?.0))).collect()
}

/// Labels and owner change in one patch, so a pod is never up for adoption.
pub fn move_pods(cx: &Context) -> Progress {
    let (sets, (old, new)) = (cx.marked_sets()?, cx.old_and_new_sets()?);
    let pods = [cx.pods_of(&old)?, cx.pods_of(&new)?].concat();
    let pool = Vec::from_iter(sets.iter().copied().filter(|set| is_pooled(cx, set)));
    let deals =
        cx.snapshot.targets.len() > 1 && (!pool.is_empty() || old.iter().any(|set| set.replicas() > 0));
    let nodes = if deals { cx.view.if_allowed(Query::OutlinesEverywhere(Kind::Node))? } else { None };
    let zone = |pod: &Pod| {
        let node = nodes.unwrap_or_default().iter().find(|node| node.name() == pod.node);
        node.and_then(|node| node.label(ZONE)).unwrap_or_default().into()
    };
    let tables = old.iter().filter(|set| !is_pooled(cx, set)).map(|set| vec![*set]).chain([pool]);
    let seated: HashMap<_, _> = tables
        .flat_map(|table| seating(cx, &table, &new, &pods, &zone))
        .map(|(pod, set)| (&pod.uid, set))
        .collect();
    let patch = |pod: &Pod| {
        let own = *sets.iter().find(|set| pod.is_controlled_by(set.uid()))?;
        let seat = seated.get(&pod.uid).copied().unwrap_or(own);
        let mut labels = cx.snapshot.change(cx.source_of(own), cx.target_of(seat)?.1).apply(&pod.labels);
        labels.extend(seat.selector().match_labels.remove_entry(keys::POD_TEMPLATE_HASH));
        Write::pod(pod, &labels, (seat.uid() != own.uid()).then(|| seat.as_controller()))
    };
    evidence::patch_pods(pods.iter().map(|pod| (*pod, patch(pod))))?;
    // A mirror that shows a pod as moved has every pod that was made before it.
    let has_a_pod =
        |set: &&Object| set.replicas() == 0 || pods.iter().any(|pod| pod.is_controlled_by(set.uid()));
    let is_shown = cx.snapshot.targets.len() == 1
        && !cx.snapshot.merges()
        && !pods.is_empty()
        && new.iter().all(has_a_pod);
    if is_shown { Ok(()) } else { cx.view.confirm("MovePods") }
}

fn live_count(pods: &[&Pod], set: &Object) -> i64 {
    pods.iter().filter(|pod| pod.is_live && pod.is_controlled_by(set.uid())).count() as i64
}

/// A pod that died while the gates were down is replaced now.
pub fn lift_gates(cx: &Context) -> Progress {
    let (old, new) = cx.old_and_new_sets()?;
    let gated: Vec<_> = new.iter().copied().filter(|set| was_gated(set)).collect();
    let pods = cx.pods_of(&gated)?;
    for set in &gated {
        let live = live_count(&pods, set);
        until(set.counted_replicas() == live, || format!("{set} to count its {live} pods"))?;
    }
    let lifts = gated.iter().filter_map(|set| {
        Write::edit(set, |lifted| {
            ungate(lifted);
            lifted.set(REPLICAS, final_size(cx, set));
        })
    });
    // Orphaning, in case one still has a pod that no copy could take.
    let deletions = old.iter().map(|set| Write::delete(set, Propagation::Orphan));
    apply(lifts.chain(deletions).map(Write::unguarded))?;
    until_observed(new.iter().copied())?;
    if cx.snapshot.bridged || !cx.snapshot.changes_labels() { Ok(()) } else { until_labels_counted(cx, &new) }
}

/// The user's next write may have a Service select the new labels. With no bridge nothing else shows that the pod
/// cache has them, but the ReplicaSet controller counts from the same one.
fn until_labels_counted(cx: &Context, sets: &[&Object]) -> Progress {
    let pods = cx.pods_of(sets)?;
    sets.iter().try_for_each(|set| {
        let template = Selector::from(set.template_labels());
        let labelled = Vec::from_iter(pods.iter().copied().filter(|pod| template.matches(&pod.labels)));
        until(set.count("/status/fullyLabeledReplicas") >= live_count(&labelled, set), || {
            format!("{set} to count its pods under their new labels")
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::View;
    use crate::migration::testing::Story;

    #[test]
    fn a_replica_set_is_kept_if_its_selector_still_fits_and_otherwise_copied_behind_a_gate() {
        let shards = json!({"targets": [{"name": "web", "matchLabels": {"s": "1"}}, {"name": "b", "matchLabels": {"s": "2"}}]});
        let split = Story::in_place("app=web").with_spec(shards).started();
        for (story, replicas, expected) in [
            (&Story::in_place("app=web,tier=ui"), 2, vec![None]),
            (&Story::in_place("app=site"), 2, vec![Some((2, true))]),
            (&Story::in_place("app=site"), 0, vec![Some((0, false))]),
            (&split, 3, vec![Some((2, true)), Some((1, true))]),
            (&split, 0, vec![None]),
        ] {
            let view = View::default();
            let set = story.set().with(json!({"spec": {"replicas": replicas}}));
            let copies = conversion(&Context::new(&story.input(), &view, &story.snapshot), &set)
                .into_iter()
                .map(|write| write.created().map(|copy| (copy.replicas(), is_gated(&copy))));
            assert_eq!(copies.collect::<Vec<_>>(), expected);
        }
    }
}
