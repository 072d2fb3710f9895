//! Dry-runs one of each write that the migration will depend on. A workload that the server would
//! not take back must never be deleted.

use crate::api::{DependentAction, Reason, keys};
use crate::labels::Selector;
use crate::plan::context::Context;
use crate::plan::in_place::replica_sets;
use crate::plan::{
    Action, Blocker, Progress, Propagation, Query, Write, autoscalers, caches, dependents, handover, rolling,
};

pub fn refusals(cx: &Context) -> Progress<Vec<Blocker>> {
    refusals_of(cx, writes(cx)?)
}

/// Once more before the point of no return, because a policy or the workload may have changed.
pub fn until_rebuildable(cx: &Context) -> Progress {
    let mut blockers = refusals_of(cx, rebuilding(cx)?)?.into_iter();
    // What the replacements use of a quota is free again by the time it is needed.
    let blocker =
        blockers.find(|blocker| blocker.reason != Reason::QuotaExceeded || !cx.snapshot.is_rolling());
    blocker.map_or(Ok(()), |blocker| Err(blocker.into()))
}

/// The successors, and one conversion of each ReplicaSet: today's policy may refuse an old revision.
fn rebuilding(cx: &Context) -> Progress<Vec<Write>> {
    let targets = cx.snapshot.targets.iter().enumerate();
    let mut writes: Vec<_> = targets
        .map(|(index, target)| Write::create(handover::successor(cx.snapshot, index, target)))
        .collect();
    if cx.snapshot.is_deployment() {
        let conversions = cx
            .source_sets()?
            .into_iter()
            .filter_map(|set| replica_sets::conversion(cx, set).into_iter().next());
        writes.extend(conversions.map(Write::unguarded));
    }
    Ok(writes)
}

fn refusals_of(cx: &Context, writes: Vec<Write>) -> Progress<Vec<Blocker>> {
    cx.view.prefetch(writes.iter().cloned().map(Query::DryRun))?;
    let mut blockers = Vec::new();
    for write in &writes {
        // Only an object that passed admission and validation gets as far as a conflict over its
        // name, and an object that has changed or gone since we read it says nothing about policy.
        let harmless = |code| code == 409 || code == 404 && !matches!(write.action, Action::Create(_));
        let refusal = cx.view.dry_run(write)?.filter(|refusal| !harmless(refusal.code));
        blockers.extend(refusal.map(|refusal| refusal.blocker(&write.to_string())));
    }
    Ok(blockers)
}

fn writes(cx: &Context) -> Progress<Vec<Write>> {
    let (snapshot, source) = (cx.snapshot, cx.live_source()?);
    let mut writes = rebuilding(cx)?;
    writes.push(Write::delete(source, Propagation::Orphan));
    let pod = cx.source_pods()?.into_iter().find(|pod| pod.is_live);
    for target in &snapshot.targets {
        if snapshot.is_rolling() {
            writes.push(Write::create(rolling::replacement(cx, source, &source.plain_template(), target)));
        } else {
            writes.extend(pod.and_then(|pod| Write::pod(pod, &target.change.apply(&pod.labels), None)));
        }
    }
    if snapshot.bridged {
        writes.extend(pod.and_then(|pod| Write::pod_label(pod, keys::BRIDGE, Some(cx.token))));
    }
    if snapshot.bridged || !snapshot.is_deployment() {
        writes.push(Write::create(caches::probe(
            cx.token,
            &Selector::label(keys::BRIDGE, cx.token).match_labels,
        )));
    }
    for dependent in &snapshot.dependents {
        writes.extend(dependents::bridge_write(cx, dependent)?);
    }
    if autoscalers::are_affected(snapshot) && cx.spec.dependent_policy.autoscalers == DependentAction::Update
    {
        writes.extend(
            autoscalers::attached(cx)?.into_iter().filter_map(|hpa| autoscalers::freeze_write(cx, hpa)),
        );
    }
    Ok(writes.into_iter().map(Write::unguarded).collect())
}
