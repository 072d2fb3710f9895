//! Creating the successors and letting them adopt the pods.

use serde_json::json;

use super::{as_wished, hold, park, successor};
use crate::api::{Reason, keys};
use crate::object::{Kind, Object, managed_fields};
use crate::plan::context::{Context, is_parked};
use crate::plan::in_place::revisions::UPDATE_STRATEGY;
use crate::plan::snapshot::Target;
use crate::plan::{Batch, Blocker, Halt, Note, Progress, Write, apply, orphans, protocol};
use crate::workload::{PAUSED, SELECTOR};

/// The successor, set so that it can't replace pods before it has found them all.
fn creation(cx: &Context, index: usize, target: &Target) -> Progress<Write> {
    let mut object = successor(cx.snapshot, index, target);
    if object.kind == Kind::Deployment {
        orphans::guard_against_adoption(cx, target)?;
        let sets = cx.target_sets(index)?;
        let active: Vec<_> = sets.iter().map(|set| set.replicas()).filter(|replicas| *replicas > 0).collect();
        // A pause would rescale a rollout that is under way, so that one simply goes on.
        let steady = active.len() <= 1 && active.iter().sum::<i64>() == object.replicas();
        if steady || sets.iter().any(|set| is_parked(set)) {
            object.set(PAUSED, true);
        }
    } else {
        object.set(UPDATE_STRATEGY, json!({"type": "OnDelete"}));
    }
    Ok(Write::create(object))
}

fn usurped(holder: &Object, target: &Target) -> Blocker {
    Reason::NameTaken.because(format!(
        "{} created {holder} during the hand-over, with the selector {} instead of {}. The pods keep running. Give that writer the new selector and run `kubectl delete {} {} --cascade=orphan`, or abort to leave things as they are.",
        managed_fields::writer(holder, SELECTOR),
        holder.selector(),
        target.change.selector,
        holder.kind.name().to_lowercase(),
        holder.name(),
    ))
}

/// Frees the name and takes it again in one breath. A successor that another writer got in first
/// is as good as ours if it has the new selector.
pub fn swap(cx: &Context) -> Progress {
    let source = cx.source()?;
    if let Some(held) = source {
        // A held object still takes writes: an autoscaler's, an apply.
        cx.amend(|snapshot| snapshot.source = as_wished(cx, held))?;
    }
    let (mut renamed, mut last) = (Vec::new(), Vec::from_iter(source.and_then(hold::release_write)));
    if let Some(held) = source.filter(|held| held.finalizers().iter().any(|f| *f != keys::HOLD_FINALIZER)) {
        return Err(Halt::Wait(format!("the finalizers {:?} of {held} to be removed", held.finalizers())));
    }
    for (index, (target, holder)) in cx.snapshot.targets.iter().zip(cx.name_holders()?).enumerate() {
        let keeps_name = target.name == cx.snapshot.source.name();
        match holder {
            None if keeps_name => last.push(creation(cx, index, target)?),
            None => renamed.push(creation(cx, index, target)?),
            Some(holder) if holder.selector() == target.change.selector => {}
            Some(_) if cx.wants_out() => {}
            Some(holder) => return Err(usurped(holder, target).into()),
        }
    }
    apply(renamed)?;
    if last.is_empty() {
        return Ok(());
    }
    Err(Halt::Write(Batch { writes: last, in_order: true, then: Some(Note::Goto(protocol::AFTER_SWAP)) }))
}

/// Status is past the swap by now, so nothing will create a successor again.
pub fn release_successors(cx: &Context) -> Progress {
    let holders = cx.name_holders()?.into_iter().flatten();
    apply(holders.filter_map(|holder| Write::drop_finalizer(holder, keys::SWAP_FINALIZER)))
}

pub fn adopt_sets(cx: &Context) -> Progress {
    let finals: Vec<_> = cx.finals()?.into_iter().enumerate().filter_map(|(i, d)| Some((i, d?))).collect();
    for (index, deployment) in &finals {
        park::hand_to(deployment, &cx.target_sets(*index)?)?;
    }
    let ours_to_resume = finals.iter().filter(|(_, d)| cx.paused_by_us(d) && !cx.snapshot.source.is_paused());
    apply(ours_to_resume.filter_map(|(_, d)| Write::edit(d, |d| d.remove(PAUSED))))
}

/// A migration whose successor was deleted or replaced by someone else is over, but not complete.
pub fn verify(cx: &Context) -> Progress {
    if !cx.finals()?.contains(&None) {
        return Ok(());
    }
    park::unpark(cx)?;
    Err(Halt::Record(Note::Goto(protocol::ABANDONED)))
}
