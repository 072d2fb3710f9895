//! What status shows of the pods. No decision rests on it.

use super::context::Context;
use super::protocol::Step;
use super::state::{Input, Snapshot};
use crate::api::Counts;
use crate::engine::{Progress, View, together};
use crate::object::{Kind, Object};

/// The source's counts and each target's, or `None` while no workload has the pods to count.
pub fn counts(input: &Input, view: &View, snapshot: &Snapshot) -> Progress<Option<(Counts, Vec<Counts>)>> {
    if Step::of(input.status).is_some_and(Step::is_in_hand_over) {
        return Ok(None);
    }
    let cx = Context::new(input, view, snapshot);
    let sources = if snapshot.strategy.is_some() { cx.sources()? } else { Vec::new() };
    let workloads = if sources.is_empty() { cx.successors()? } else { cx.replacements()? };
    let total = sources.iter().map(|source| cx.wanted_replicas(source)).sum();
    let targets =
        snapshot.targets.iter().zip(snapshot.shares(total)).enumerate().map(|(index, (target, share))| {
            let workload = workloads.get(index).copied().flatten();
            let replicas = if sources.is_empty() { workload.map_or(0, Object::replicas) } else { share };
            Counts {
                name: target.name.clone(),
                replicas,
                ready_replicas: workload.map_or(0, Object::ready_replicas),
            }
        });
    let untouched =
        together(snapshot.untouched().iter().map(|shard| view.get(Kind::Deployment, &shard.name)))?;
    let untouched = untouched.into_iter().flatten().map(|shard| Counts {
        name: shard.name().into(),
        replicas: shard.replicas(),
        ready_replicas: shard.ready_replicas(),
    });
    let mut targets = Vec::from_iter(targets.chain(untouched));
    targets.sort_by_key(|counts| input.spec.targets.iter().position(|target| target.name == counts.name));
    let source = Counts {
        name: input.spec.workload_ref.name.clone(),
        replicas: sources.iter().map(|source| source.replicas()).sum(),
        ready_replicas: sources.iter().map(|source| source.ready_replicas()).sum(),
    };
    Ok(Some((source, targets)))
}

/// A pod that is not ready, and why, to add to a wait. One that may only be starting is named once it is late.
pub fn trouble(input: &Input, view: &View, snapshot: &Snapshot, is_late: bool) -> Progress<Option<String>> {
    let (cx, step) = (Context::new(input, view, snapshot), Step::of(input.status));
    let mut pods = match step {
        Some(Step::Roll) => {
            cx.pods_of(&together(cx.replacements()?.into_iter().flatten().map(|d| cx.sets_of(d)))?.concat())?
        }
        Some(Step::UndoRoll) => {
            cx.pods_of(&together(cx.sources()?.into_iter().map(|d| cx.sets_of(d)))?.concat())?
        }
        Some(Step::SettleOrphans) if is_late => cx.successor_pods()?,
        Some(Step::AwaitLastChecks) if is_late => cx.target_pods()?,
        _ => Vec::new(),
    };
    // These wait for a rollout of the source, too.
    let awaits_source = [
        Step::AwaitRollout,
        Step::AwaitSameTemplates,
        Step::Roll,
        Step::ProtectReplicaSets,
        Step::AwaitLastChecks,
    ];
    if is_late && step.is_some_and(|step| awaits_source.contains(&step)) {
        pods.extend(cx.source_pods()?);
    }
    let troubles =
        Vec::from_iter(pods.into_iter().filter_map(|pod| Some((&pod.name, pod.trouble.as_ref()?))));
    let named =
        troubles.iter().find(|(_, trouble)| trouble.is_a_fault).or(troubles.first().filter(|_| is_late));
    Ok(named.map(|(name, trouble)| format!("Pod {name} {}", trouble.text)))
}
