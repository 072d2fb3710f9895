//! Dry-runs one of each write that the migration will depend on. A workload that the server would
//! not take back must never be deleted.

use crate::api::{DependentAction, keys};
use crate::labels::Selector;
use crate::plan::context::Context;
use crate::plan::in_place::replica_sets;
use crate::plan::{
    Action, Blocker, Progress, Propagation, Query, Write, autoscalers, caches, dependents, handover, rolling,
};

pub fn refusals(cx: &Context) -> Progress<Vec<Blocker>> {
    let writes = writes(cx)?;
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
    let mut writes = vec![Write::delete(source, Propagation::Orphan)];
    let pod = cx.source_pods()?.into_iter().find(|pod| pod.is_live);
    for (index, target) in snapshot.targets.iter().enumerate() {
        writes.push(Write::create(handover::successor(snapshot, index, target)));
        if snapshot.is_rolling() {
            writes.push(Write::create(rolling::replacement(cx, source, &source.plain_template(), target)));
        } else {
            writes.extend(pod.and_then(|pod| Write::pod(pod, &target.change.apply(&pod.labels), None)));
        }
    }
    if snapshot.is_deployment() {
        let latest = cx.sets_of(source)?.into_iter().max_by_key(|set| (set.replicas(), set.revision()));
        writes.extend(latest.and_then(|set| replica_sets::conversion(cx, set).into_iter().next()));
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
