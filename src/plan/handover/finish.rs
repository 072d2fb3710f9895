//! Creating the successors and making them the user's own again.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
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

/// Points what `owner` should own at it again. The orphaning delete stripped those references.
pub fn reown(cx: &Context) -> Progress {
    let Some(owner) = cx.finals()?.get(cx.snapshot.heir()).copied().flatten() else {
        return Ok(());
    };
    let owned = cx.find_all(cx.snapshot.owned.iter().map(|(identity, _)| identity))?;
    let writes = cx.snapshot.owned.iter().filter_map(|(identity, old)| {
        let object = owned.iter().find(|o| o.uid() == identity.uid && !o.is_owned_by(owner.uid()))?;
        let controller = old.controller.filter(|_| object.controller().is_none());
        let new =
            OwnerReference { controller, block_owner_deletion: old.block_owner_deletion, ..owner.as_owner() };
        Write::edit(object, |object| object.replace_owners(|_| false, [new]))
    });
    // Some clusters take a change of owner for a deletion, which we may not do to a volume claim.
    // The StatefulSet controller restores the claims of the pods that exist.
    let mut allowed = Vec::new();
    for write in writes {
        if write.kind != Kind::PersistentVolumeClaim
            || cx.view.dry_run(&write)?.is_none_or(|refusal| refusal.code != 403)
        {
            allowed.push(write);
        }
    }
    apply(allowed)
}

/// The last write to each object, because any later one would take fields again.
pub fn return_fields(cx: &Context, workloads: &[&Object]) -> Progress {
    let snapshot = cx.snapshot;
    let identities =
        snapshot.dependents.iter().map(|d| &d.identity).chain(snapshot.owned.iter().map(|(i, _)| i));
    let mut others = cx.find_all(identities)?;
    others.sort_by_key(|object| object.uid());
    others.dedup_by_key(|object| object.uid());
    let earlier = |object: &Object| {
        let known = snapshot.dependents.iter().find(|d| d.identity.uid == object.uid());
        known.map_or(&[][..], |d| &d.managed_fields)
    };
    let workloads = workloads.iter().map(|w| (*w, snapshot.source.items(managed_fields::POINTER)));
    let all = workloads.chain(others.into_iter().map(|object| (object, earlier(object))));
    apply(all.filter_map(|(object, earlier)| {
        Write::edit(object, |object| managed_fields::give_back(object, earlier))
    }))
}

pub fn restore_ownership(cx: &Context) -> Progress {
    reown(cx)?;
    return_fields(cx, &cx.finals()?.into_iter().flatten().collect::<Vec<_>>())
}

/// A migration whose successor was deleted or replaced by someone else is over, but not complete.
pub fn verify(cx: &Context) -> Progress {
    if !cx.finals()?.contains(&None) {
        return Ok(());
    }
    park::unpark(cx)?;
    Err(Halt::Record(Note::Goto(protocol::ABANDONED)))
}
