//! Creating the successors and letting them adopt the pods.

use serde_json::json;

use super::deployment::park;
use super::revisioned::{self, UPDATE_STRATEGY};
use super::successor::{brought_up_to_date, successor};
use super::{anchor, hold, ownership};
use crate::api::{Reason, keys};
use crate::engine::{Batch, Blocker, Halt, Progress, Write, apply, together};
use crate::migration::context::Context;
use crate::migration::state::{Note, Recording, Target, Turn, end_with};
use crate::migration::{bridge, orphans, selectors};
use crate::object::{Kind, Object, SELECTOR, managed_fields};
use crate::workload::PAUSED;

/// The successor, set so that it can't replace pods before it has found them all.
fn creation(cx: &Context, index: usize, target: &Target) -> Progress<Write> {
    let mut object = successor(cx.snapshot, index, target);
    if object.kind == Kind::Deployment {
        orphans::guard_against_adoption(cx, target)?;
        let sets = cx.target_sets(index)?;
        let active: Vec<_> = sets.iter().map(|set| set.replicas()).filter(|replicas| *replicas > 0).collect();
        // A pause would rescale a rollout that is under way, so that one simply goes on.
        let steady = active.len() <= 1 && active.iter().sum::<i64>() == object.replicas();
        if steady || sets.iter().any(|set| set.is_parked()) {
            object.set(PAUSED, true);
        }
    } else {
        object.set(UPDATE_STRATEGY, json!({"type": "OnDelete"}));
    }
    Ok(Write::create(object))
}

fn usurped(namesake: &Object, target: &Target) -> Blocker {
    let fault = match namesake.selector() {
        same if same == target.change.selector => "without what spec.statefulSet asks for".into(),
        other => format!("with the selector {other} instead of {}", target.change.selector),
    };
    Reason::NameTaken.because(format!(
        "{} created {namesake} during the hand-over, {fault}. The pods keep running. Give that writer the new manifest and run `kubectl delete {} {} --cascade=orphan`, or abort to leave things as they are.",
        managed_fields::writer(namesake, SELECTOR),
        namesake.kind.name().to_lowercase(),
        namesake.name(),
    ))
}

/// Frees the names and takes them again in one breath. Every source goes before any successor comes,
/// because one that exists would miss a write to a source. A successor that another writer got in
/// first is as good as ours if it has the new selector.
pub fn swap(cx: &Context) -> Recording {
    let held = cx.sources()?;
    // A held object still takes writes: an autoscaler's, an apply.
    cx.amend(|snapshot| *snapshot = brought_up_to_date(cx, &held, &[]))?;
    if let Some(held) = held.iter().find(|held| held.finalizers().iter().any(|f| *f != keys::HOLD_FINALIZER))
    {
        return Err(Halt::Wait(format!("the finalizers {:?} of {held} to be removed", held.finalizers())));
    }
    let (mut missing, mut blocker) = (Vec::new(), None);
    for (index, (target, namesake)) in cx.snapshot.targets.iter().zip(cx.namesakes()?).enumerate() {
        match namesake {
            None => missing.push((index, target)),
            Some(namesake) if cx.snapshot.is_met_by(target, namesake) || cx.wants_out() => {}
            Some(namesake) => blocker = blocker.or(Some(usurped(namesake, target))),
        }
    }
    let is_kept = |name: &str| cx.snapshot.sources().any(|source| source.name() == name);
    if cx.snapshot.is_deployment() && !cx.snapshot.keeps_name() && !held.is_empty() {
        together(missing.iter().map(|(index, target)| {
            // Only a successor can then keep the pods, which counts for more than a late write.
            let goes_first = !park::keep_for_successor(cx, *index)? && !is_kept(&target.name);
            apply(goes_first.then(|| creation(cx, *index, target)).transpose()?)
        }))?;
    }
    let mut creations = missing
        .into_iter()
        .map(|(index, target)| creation(cx, index, target))
        .collect::<Progress<Vec<_>>>()?;
    if let Some(blocker) = blocker {
        // What is still held stays so. Once it is gone, the other shards exist at least, to take writes.
        if held.is_empty() {
            apply(creations)?;
        }
        return Err(blocker.into());
    }
    // A name that is kept is freed last and taken first.
    let mut writes = Vec::from_iter(held.into_iter().filter_map(hold::unreserve));
    writes.sort_by_key(|write| cx.snapshot.targets.iter().any(|target| target.name == write.name));
    creations.sort_by_key(|write| !is_kept(&write.name));
    writes.extend(creations);
    if writes.is_empty() {
        return Ok(());
    }
    Err(Halt::Write(Batch { writes, in_order: true }, Some(Note::Go(Turn::Next))))
}

pub fn adopt(cx: &Context) -> Recording {
    let namesakes: Vec<_> = cx.namesakes()?.into_iter().flatten().collect();
    ownership::return_created_fields(cx, &namesakes)?;
    anchor::lift_from_adopted(cx)?;
    if cx.snapshot.is_deployment() {
        adopt_sets(cx)?
    } else {
        revisioned::adopt(cx)?
    }
    // Status is past the swap, and the anchors are off, so from here on a delete is an ordinary one.
    end_with(namesakes.into_iter().filter_map(|o| Write::drop_finalizer(o, keys::SWAP_FINALIZER)))
}

fn adopt_sets(cx: &Context) -> Progress {
    let successors: Vec<_> =
        cx.successors()?.into_iter().enumerate().filter_map(|(i, d)| Some((i, d?))).collect();
    together(
        successors.iter().map(|(index, deployment)| park::hand_to(deployment, &cx.target_sets(*index)?)),
    )?;
    // A rollout would take the pods away from a dependent that still selects their hash.
    if cx.snapshot.bridge_hash.is_some() && selectors::is_any_refused(cx)? { Ok(()) } else { resume(cx) }
}

fn resume(cx: &Context) -> Progress {
    let ours = cx
        .successors()?
        .into_iter()
        .flatten()
        .filter(|d| cx.paused_by_us(d) && !cx.snapshot.source_for(d.name()).is_paused());
    apply(ours.filter_map(|d| Write::edit(d, |d| d.remove(PAUSED))))
}

/// Waits for any dependent whose final selector was refused, and then does what was put off for it.
pub fn await_dependents(cx: &Context) -> Progress {
    selectors::await_arrivals(cx)?;
    if cx.snapshot.bridge_hash.is_some() { resume(cx) } else { bridge::unlabel_pods(cx) }
}

/// A migration whose successor was deleted or replaced by someone else is over, but not complete.
pub fn verify(cx: &Context) -> Recording {
    if !cx.successors()?.contains(&None) {
        return Ok(());
    }
    park::unpark(cx)?;
    Turn::SuccessorLost.take()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::migration::testing::{Story, TOKEN, workload};

    #[test]
    fn the_name_is_freed_and_taken_in_one_batch_unless_someone_else_was_first() {
        let story = Story::in_place("app=site");
        let held = story.source().finalized(&[keys::HOLD_FINALIZER]).deleted();
        let (gone, held) =
            (story.without(Kind::Deployment, "web"), |patch| story.and([held.clone().with(patch)]));
        let other = |labels| {
            gone.and([workload(Kind::Deployment, "web", labels, 2).with(json!({"metadata": {"uid": "new"}}))])
        };
        for (story, expected) in [
            (held(json!({})), "patch Deployment web, create Deployment web, then Next"),
            (held(json!({"spec": {"replicas": 5}})), "record Snapshot"),
            (
                held(json!({"metadata": {"finalizers": ["theirs"]}})),
                r#"wait for the finalizers ["theirs"] of Deployment web to be removed"#,
            ),
            (gone.clone(), "create Deployment web, then Next"),
            (gone.and([workload(Kind::ReplicaSet, "stray", "app=site", 1)]), "OrphanWouldBeAdopted"),
            (other("app=site"), "done"),
            (other("app=web"), "NameTaken"),
            (other("app=web").with_spec(json!({"mode": "Abort"})), "done"),
        ] {
            assert_eq!(story.outcome(swap), expected);
        }
        assert_eq!(other("app=site").outcome(verify), "done");
        assert_eq!(
            [&gone, &other("app=web")].map(|story| story.outcome(verify)),
            ["record SuccessorLost"; 2]
        );
    }

    #[test]
    fn every_source_is_gone_before_any_successor_is_created() {
        let targets = ["east", "web"].map(|name| json!({"name": name, "matchLabels": {"shard": name}}));
        let split =
            Story::in_place("app=site").with_spec(json!({"selector": null, "targets": targets})).started();
        let held = split.and([split.source().finalized(&[keys::HOLD_FINALIZER]).deleted()]);
        let usurper =
            workload(Kind::Deployment, "web", "app=web", 2).with(json!({"metadata": {"uid": "new"}}));
        let usurped = split.and([usurper]);
        for (story, expected) in [
            (held.and([workload(Kind::Deployment, "east", "app=theirs", 1)]), "NameTaken"),
            (held, "patch Deployment web, create Deployment web, create Deployment east, then Next"),
            (usurped.clone(), "create Deployment east"),
            (usurped.and([workload(Kind::Deployment, "east", "app=web,shard=east", 1)]), "NameTaken"),
        ] {
            assert_eq!(story.outcome(swap), expected);
        }
    }

    #[test]
    fn a_renamed_workload_s_pods_are_out_of_reach_before_the_old_name_is_free() {
        let plain = Story::in_place("app=site");
        let targets = json!([{"name": "east", "matchLabels": {"shard": "east"}}]);
        let renamed = plain.with_spec(json!({"selector": null, "targets": targets})).started();
        let held = |story: &Story, sizes: [i64; 2]| {
            let sets = ["web-1", "web-2"].into_iter().zip(sizes).map(|(name, replicas)| {
                let set = workload(Kind::ReplicaSet, name, "app=web", replicas).marked(TOKEN).anchored();
                set.with(json!({"metadata": {"labels": {keys::TARGET: "0"}}}))
            });
            story.and(sets.chain([story.source().finalized(&[keys::HOLD_FINALIZER]).deleted()]))
        };
        let (steady, swapped) =
            (held(&renamed, [2, 0]), "patch Deployment web, create Deployment east, then Next");
        assert!(steady.after(swap).set().is_parked());
        for (story, expected) in [
            (steady.clone(), "patch ReplicaSet web-1, patch ReplicaSet web-2"),
            (steady.after(swap), swapped),
            (held(&renamed, [0, 0]), swapped),
            (held(&renamed, [2, 1]), "create Deployment east"),
            (held(&plain, [2, 0]), "patch Deployment web, create Deployment web, then Next"),
        ] {
            assert_eq!(story.outcome(swap), expected);
        }
    }
}
