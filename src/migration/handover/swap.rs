//! Creating the successors and letting them adopt the pods.

use serde_json::{Map, json};

use super::deployment::park;
use super::revisioned::{self, UPDATE_STRATEGY};
use super::successor::{brought_up_to_date, successor};
use super::{anchor, hold, ownership};
use crate::api::{Reason, keys};
use crate::engine::{Batch, Blocker, Halt, Progress, Write, apply, together};
use crate::migration::context::Context;
use crate::migration::state::{Note, Recording, Target, Turn, end_with};
use crate::migration::{bridge, orphans, selectors};
use crate::object::json::child;
use crate::object::{ANNOTATIONS, Kind, LABELS, Object, SELECTOR, digest, managed_fields};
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

/// Each field in which they differ, with a digest of its value in the first.
fn differing(one: &Object, other: &Object) -> Vec<(String, String)> {
    let keys =
        |part| [one, other].into_iter().filter_map(move |o| o.at(part).as_object()).flat_map(Map::keys);
    let fields = [LABELS, ANNOTATIONS, "/spec"]
        .into_iter()
        .flat_map(|part| keys(part).map(move |key| child(part, key)));
    let marked = |field: String| {
        let mark = digest(&json!([one.name(), field, one.at(&field)]).to_string(), 16);
        (field, mark)
    };
    fields.filter(|field| one.at(field) != other.at(field)).map(marked).collect()
}

/// A held source still takes writes: an autoscaler's, an apply. In a split, merge or rename, a successor may exist by
/// then. It gets each field in which it has a value that the source has replaced. So one that was written on the successor
/// itself stays, and so does a pause, which lasts until it has its pods.
fn pass_on_late_writes(cx: &Context, held: &[&Object]) -> Recording {
    let (mut current, mut writes) = (brought_up_to_date(cx, held, &[]), Vec::new());
    for (index, (target, created)) in cx.snapshot.targets.iter().zip(cx.successors()?).enumerate() {
        let Some(created) = created.filter(|created| created.finalizers().contains(&keys::SWAP_FINALIZER))
        else {
            continue;
        };
        let [before, after] = [cx.snapshot, &current].map(|snapshot| successor(snapshot, index, target));
        current.superseded.extend(differing(&before, &after).into_iter().map(|(_, mark)| mark));
        let mut outdated = differing(created, &after);
        outdated.retain(|(field, mark)| {
            current.superseded.contains(mark) && !(field == PAUSED && created.is_paused())
        });
        let pass_on =
            |field: &str| Write::edit(created, |created| created.set(field, after.at(field).clone()));
        writes.extend(outdated.iter().filter_map(|(field, _)| pass_on(field)));
    }
    cx.amend(|snapshot| *snapshot = current)?;
    for write in writes {
        // A policy that refuses it would have refused its writer too, had they written to the successor.
        if cx.view.objections(std::slice::from_ref(&write))?.is_empty() {
            apply([write])?;
        }
    }
    Ok(())
}

/// Frees the name and takes it again in one breath. A successor that another writer got in first
/// is as good as ours if it has the new selector.
pub fn swap(cx: &Context) -> Recording {
    let held = cx.sources()?;
    pass_on_late_writes(cx, &held)?;
    if let Some(held) = held.iter().find(|held| held.finalizers().iter().any(|f| *f != keys::HOLD_FINALIZER))
    {
        return Err(Halt::Wait(format!("the finalizers {:?} of {held} to be removed", held.finalizers())));
    }
    let mut renamed = Vec::new();
    let mut last = Vec::from_iter(held.into_iter().filter_map(hold::unreserve));
    for (index, (target, namesake)) in cx.snapshot.targets.iter().zip(cx.namesakes()?).enumerate() {
        let keeps_name = cx.snapshot.sources().any(|source| source.name() == target.name);
        match namesake {
            None if keeps_name => last.push(creation(cx, index, target)?),
            None => renamed.push(creation(cx, index, target)?),
            Some(namesake) if cx.snapshot.is_met_by(target, namesake) => {}
            Some(_) if cx.wants_out() => {}
            Some(namesake) => return Err(usurped(namesake, target).into()),
        }
    }
    // The sort is stable, so each name is taken right after it is freed.
    last.sort_by(|one, other| one.name.cmp(&other.name));
    apply(renamed)?;
    if last.is_empty() {
        return Ok(());
    }
    Err(Halt::Write(Batch { writes: last, in_order: true }, Some(Note::Go(Turn::Next))))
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
    use crate::migration::testing::{Story, workload};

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
    fn a_shard_that_exists_gets_what_its_held_source_accepted_since() {
        let targets = ["east", "web"].map(|name| json!({"name": name, "matchLabels": {"shard": name}}));
        let split =
            Story::in_place("app=site").with_spec(json!({"selector": null, "targets": targets})).started();
        let held = split.source().finalized(&[keys::HOLD_FINALIZER]).deleted();
        let east = |story: &Story| story.cluster.get(Kind::Deployment, "east");
        let created = split.and([held.clone()]).after(swap);
        let created = created.and([east(&created).with(json!({"spec": {"paused": true}}))]);
        assert_eq!(east(&created).replicas(), 1);
        let late =
            json!({"metadata": {"annotations": {"cause": "fix"}}, "spec": {"replicas": 6, "paused": true}});
        let written = created.and([held.with(late)]);
        assert_eq!(written.outcome(swap), "record Snapshot");
        let recorded = written.after(swap);
        let passed_on = recorded.after(swap).after(swap);
        let expected = json!({"metadata": {"annotations": {"cause": "fix"}}, "spec": {"replicas": 3}});
        assert_eq!(east(&passed_on), east(&created).with(expected));
        for (story, replicas) in [(&recorded, 2), (&recorded, 8), (&passed_on, 2), (&passed_on, 8)] {
            let again = story.and([story.source().with(json!({"spec": {"replicas": replicas}}))]);
            assert_eq!(east(&again.after(swap).after(swap).after(swap)).replicas(), replicas / 2);
        }
        let mut refused = recorded.clone();
        refused.cluster.refuses.push("patch Deployment east");
        assert_eq!(refused.outcome(swap), "patch Deployment web, create Deployment web, then Next");
        let scaled_itself = recorded.and([east(&created).with(json!({"spec": {"replicas": 10}}))]);
        assert_eq!(east(&scaled_itself.after(swap).after(swap)).replicas(), 10);
    }
}
