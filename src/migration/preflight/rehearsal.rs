//! Dry-runs one of each write that the migration will depend on. A workload that the server would
//! not take back must never be deleted.

use crate::api::keys;
use crate::dependents::evidence;
use crate::engine::{Blocker, Progress, Propagation, Write};
use crate::labels::Selector;
use crate::migration::context::Context;
use crate::migration::handover::{rebuilding, revisioned};
use crate::migration::{autoscalers, roll};
use crate::object::Kind;

pub fn refusals(cx: &Context) -> Progress<Vec<Blocker>> {
    cx.view.objections(&writes(cx)?)
}

fn writes(cx: &Context) -> Progress<Vec<Write>> {
    let snapshot = cx.snapshot;
    let mut writes = rebuilding(cx)?;
    writes.extend(cx.live_sources()?.into_iter().map(|source| Write::delete(source, Propagation::Orphan)));
    let stateful = cx.live_sources()?.into_iter().filter(|source| source.kind == Kind::StatefulSet);
    writes.extend(stateful.filter_map(|set| revisioned::wake(set, "rehearsal")));
    let pod = cx.source_pods()?.into_iter().find(|pod| pod.is_live);
    for target in &snapshot.targets {
        if snapshot.is_rolling() {
            let source = snapshot.source_at(target.base);
            writes.push(Write::create(roll::replacement(cx, source, &source.plain_template(), target)));
        } else {
            writes.extend(pod.and_then(|pod| Write::pod(pod, &target.change.apply(&pod.labels), None)));
        }
    }
    if snapshot.bridged {
        writes.extend(pod.and_then(|pod| Write::pod_label(pod, keys::BRIDGE, Some(cx.token))));
    }
    if snapshot.bridged || !snapshot.is_deployment() {
        writes.push(Write::create(evidence::probe(
            cx.prober(),
            &Selector::label(keys::BRIDGE, cx.token).match_labels,
        )));
    }
    writes.extend(cx.bridge().rehearsal(&snapshot.dependents)?);
    let following = autoscalers::survey(cx)?.following;
    writes.extend(
        following.iter().filter_map(|(scaler, object)| autoscalers::freeze_write(cx, scaler, object)),
    );
    Ok(writes.into_iter().map(Write::unguarded).collect())
}
