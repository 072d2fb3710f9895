//! Dependents that follow a name and not a selector. An autoscaler would undo each step down, so it is frozen
//! until the targets exist.

use super::context::Context;
use super::state::{Note, Recording, Snapshot, Target};
use crate::api::{DependentAction, Freeze, Handling, PlannedDependent, Reason};
use crate::dependents::edits::Dependent;
use crate::dependents::kinds::installed::{self, Found, Unseen};
use crate::dependents::kinds::{DependentKind, Scaler};
use crate::engine::{Blocker, Progress, Propagation, Write, apply, apply_then};
use crate::object::{Kind, Object, json, managed_fields};

const PAUSED: &str = "true";
/// Start of the name that a frozen autoscaler points at.
pub const FROZEN: &str = "reselect-frozen-";

fn frozen_name(cx: &Context) -> String {
    format!("{FROZEN}{}", cx.token)
}

/// What names a source.
#[derive(Default)]
pub struct Attached<'a> {
    /// Those that are to follow.
    pub following: Vec<(Scaler, &'a Object)>,
    pub planned: Vec<PlannedDependent>,
    pub blockers: Vec<Blocker>,
    pub unseen: Unseen,
}

fn source_named(snapshot: &Snapshot, scaler: &Scaler, object: &Object) -> Option<usize> {
    snapshot.sources().position(|source| scaler.names(object, source))
}

/// The writer of a merge is checked for this right alone.
fn may_delete(object: &Object) -> bool {
    object.kind == Kind::HorizontalPodAutoscaler
}

/// Why it can't follow, if it can't.
fn objection(cx: &Context, kind: &DependentKind, scaler: &Scaler, object: &Object) -> Option<String> {
    let (policy, place) = (&cx.spec.dependent_policy, json::field(&scaler.name_pointer()));
    let (field, in_place) = (kind.policy_field(policy), "or use strategy InPlace under the same name");
    let overriding = scaler.reference.overridden_by.as_ref().filter(|key| object.annotation(key).is_some());
    if !kind.can_follow() {
        let because = kind.rule.because.as_deref().unwrap_or("its kind can't follow");
        Some(format!(
            "{object} names this workload in {place}, and {because}. Remove it for the migration, or set {field} to Ignore."
        ))
    } else if kind.action(policy, cx.vetted) == DependentAction::Block {
        Some(format!(
            "{object} scales this workload and would have to be edited. {}, {in_place}.",
            kind.permission(policy)
        ))
    } else {
        overriding.map(|key| format!("{object} has the annotation {key}, and would go on scaling this workload. Remove that, {in_place}."))
    }
}

pub fn survey<'a>(cx: &Context<'a>) -> Progress<Attached<'a>> {
    let (snapshot, policy) = (cx.snapshot, &cx.spec.dependent_policy);
    let Found { kinds, unseen } = installed::find(cx.view, policy, |rule| {
        rule.references.first().is_some_and(|reference| {
            let is_disturbed = if reference.freeze.is_some() {
                snapshot.disturbs_autoscalers()
            } else {
                !snapshot.keeps_name()
            };
            is_disturbed || rule.handling == Handling::Block
        })
    })?;
    let mut attached = Attached { unseen, ..Attached::default() };
    // KEDA rewrites the autoscaler that it owns, and deletes it while it is paused.
    let is_a_helper = |object: &Object| {
        object.controller().is_some_and(|c| kinds.iter().any(|(k, _)| k.kind.name() == c.kind))
    };
    for (kind, outlines) in &kinds {
        for outline in outlines.iter().filter(|o| o.namespace() == cx.namespace && !is_a_helper(o)) {
            let Some(scaler) = Scaler::of(kind.kind) else { continue };
            let Some(source) = source_named(snapshot, &scaler, outline) else { continue };
            let Some(object) = cx.view.find(&outline.into())? else { continue };
            let first = if scaler.reference.freeze.is_some() { "suspended, then " } else { "" };
            let (action, change) =
                match (kind.asked(policy), objection(cx, kind, &scaler, object), snapshot.targets.as_slice())
                {
                    (DependentAction::Ignore, ..) => (DependentAction::Ignore, "left as it is".into()),
                    (_, Some(message), _) => {
                        attached.blockers.push(kind.blocked().because(message));
                        (DependentAction::Block, "left as it is".into())
                    }
                    (_, None, _) if snapshot.heir(source).is_none() => {
                        let end = if may_delete(object) { "deleted" } else { "left for you to delete" };
                        (DependentAction::Update, format!("{first}counted into the others and {end}"))
                    }
                    (_, None, [_, _, ..]) if snapshot.merges() => {
                        (DependentAction::Update, format!("{first}given its share of all the bounds"))
                    }
                    (_, None, [only]) => (DependentAction::Update, format!("{first}scales {}", only.name)),
                    (_, None, targets) => {
                        (DependentAction::Update, format!("{first}split into {}", targets.len()))
                    }
                };
            attached.planned.push(PlannedDependent {
                kind: object.kind.to_string(),
                name: object.name().into(),
                action,
                change,
            });
            attached.following.extend((action == DependentAction::Update).then_some((scaler, object)));
        }
    }
    attached.blockers.extend(rivals(snapshot, &attached.following));
    Ok(attached)
}

/// A VerticalPodAutoscaler knows its pods' past by their labels.
pub fn notes(cx: &Context) -> Progress<Vec<String>> {
    let snapshot = cx.snapshot;
    if snapshot.targets.iter().all(|target| target.change.selector == snapshot.source.selector()) {
        return Ok(Vec::new());
    }
    let found =
        installed::find(cx.view, &cx.spec.dependent_policy, |rule| rule.kind == "VerticalPodAutoscaler")?;
    let own = found.kinds.iter().flat_map(|(_, objects)| *objects).filter(|object| {
        Scaler::of(object.kind).is_some_and(|scaler| source_named(snapshot, &scaler, object).is_some())
            && object.text("/spec/updatePolicy/updateMode") != "Off"
    });
    Ok(Vec::from_iter(own.map(|object| {
        format!("{object} forgets what the pods have used when the selector changes, and may then shrink them. Set its minAllowed to its present recommendation first, and take that off after a week")
    })))
}

/// Each target gets one of each kind, and two that set the size would fight.
fn rivals(snapshot: &Snapshot, following: &[(Scaler, &Object)]) -> Option<Blocker> {
    let mut sizing = following.iter().filter(|(scaler, object)| scaler.bounds(object).is_some());
    let (scaler, one) = sizing.next()?;
    let source = source_named(snapshot, scaler, one);
    let (_, other) = sizing
        .find(|(scaler, other)| other.kind != one.kind && source_named(snapshot, scaler, other) != source)?;
    Some(Reason::DependentBlocked.because(format!(
        "{one} and {other} each scale one of the Deployments, and can't be summed. Scale them all with one kind."
    )))
}

/// One that only goes by the name is frozen by name, as even with scaling disabled it would undo a step.
pub fn freeze_write(cx: &Context, scaler: &Scaler, object: &Object) -> Option<Write> {
    Write::edit(object, |object| match (scaler.reference.freeze, &scaler.reference.annotation) {
        (Some(Freeze::ByName), _) => object.set(&scaler.name_pointer(), frozen_name(cx)),
        (_, Some(key)) => object.set_annotation(key, Some(PAUSED)),
        _ => {}
    })
}

pub fn take_in(snapshot: &mut Snapshot, following: &[(Scaler, &Object)]) {
    for (scaler, object) in following {
        let uid = || object.uid().to_string();
        snapshot.autoscaler_bounds.extend(scaler.bounds(object).map(|bounds| (uid(), bounds)));
        let source = source_named(snapshot, scaler, object).filter(|source| *source > 0);
        snapshot.autoscaler_sources.extend(source.map(|source| (uid(), source)));
        let pause = scaler.reference.annotation.as_ref().map(|key| object.annotation(key));
        let ours = pause.filter(|value| *value != Some(PAUSED));
        snapshot.autoscaler_pauses.extend(ours.map(|value| (uid(), value.map(String::from))));
        if snapshot.dependents.iter().all(|known| known.identity.uid != object.uid()) {
            let managed_fields = object.items(managed_fields::POINTER).to_vec();
            snapshot.dependents.push(Dependent {
                is_copied: false,
                identity: (*object).into(),
                managed_fields,
                edits: Vec::new(),
            });
        }
    }
}

pub fn freeze(cx: &Context) -> Recording {
    let Attached { following, blockers, unseen, .. } = survey(cx)?;
    blockers.into_iter().chain(unseen.blockers).next().map_or(Ok(()), Err)?;
    cx.amend(|snapshot| take_in(snapshot, &following))?;
    let mut writes = Vec::new();
    for (scaler, object) in &following {
        if let Some(write) = freeze_write(cx, scaler, object) {
            cx.may_take_over(object, &scaler.name_pointer())?;
            writes.push(write);
        }
    }
    apply_then(writes, Some(Note::Contended))
}

fn known<'a>(cx: &Context<'a>) -> Progress<Vec<(Scaler, &'a Object)>> {
    let identities = cx.snapshot.dependents.iter().map(|d| &d.identity);
    let found = cx.view.find_all(identities.filter(|identity| Scaler::of(identity.kind).is_some()))?;
    Ok(found.into_iter().filter_map(|object| Some((Scaler::of(object.kind)?, object))).collect())
}

/// The object as it would be had we never frozen it.
fn unfrozen(cx: &Context, scaler: &Scaler, object: &Object) -> Object {
    let mut unfrozen = object.clone();
    if scaler.name(object) == frozen_name(cx) {
        unfrozen.set(&scaler.name_pointer(), source_name(cx, object));
    }
    if let Some((key, earlier)) =
        scaler.reference.annotation.as_ref().zip(cx.snapshot.autoscaler_pauses.get(object.uid()))
        && object.annotation(key) == Some(PAUSED)
    {
        unfrozen.set_annotation(key, earlier.as_deref());
    }
    unfrozen
}

fn source_of(cx: &Context, uid: &str) -> usize {
    cx.snapshot.autoscaler_sources.get(uid).copied().unwrap_or_default()
}

fn source_name<'a>(cx: &Context<'a>, object: &Object) -> &'a str {
    cx.snapshot.source_at(source_of(cx, object.uid())).name()
}

fn copy_name(cx: &Context, object: &Object, target: &Target) -> String {
    match object.name() == source_name(cx, object) && object.name() != target.name {
        true => target.name.clone(),
        false => cx.name_for(&target.name, object.name()),
    }
}

/// Its bounds added to those of the other sources. One with no such autoscaler counts with its replicas.
fn summed_bounds(cx: &Context, object: &Object) -> Option<[i64; 2]> {
    let (snapshot, own) = (cx.snapshot, source_of(cx, object.uid()));
    let others = snapshot.sources().enumerate().filter(|(index, _)| *index != own).map(|(index, source)| {
        let mut scalers = snapshot.dependents.iter().map(|dependent| &dependent.identity);
        let scaler = scalers.find(|scaler| scaler.kind == object.kind && source_of(cx, &scaler.uid) == index);
        scaler
            .and_then(|scaler| snapshot.autoscaler_bounds.get(&scaler.uid))
            .copied()
            .unwrap_or([source.replicas(); 2])
    });
    let own = *snapshot.autoscaler_bounds.get(object.uid())?;
    Some(others.fold(own, |[least, most], [more, at_most]| [least + more, most + at_most]))
}

/// The autoscaler, pointed at a target with that target's share of the bounds.
fn aimed(cx: &Context, scaler: &Scaler, object: &Object, index: usize, target: &Target) -> Object {
    let share = |total: i64| cx.snapshot.shares(total).get(index).copied().unwrap_or_default();
    let mut aimed = unfrozen(cx, scaler, object);
    if let Some([least, most]) = summed_bounds(cx, object) {
        let least = share(least).max(least.min(1));
        scaler.set_bounds(&mut aimed, [least, share(most).max(least).max(1)]);
    }
    aimed.set(&scaler.name_pointer(), target.name.as_str());
    aimed
}

/// Whether it is frozen, or another writer has put it back as it was. With other bounds it is thawed already,
/// or its user has given it a shard's.
fn is_for_the_whole(cx: &Context, scaler: &Scaler, object: &Object) -> bool {
    let source = source_name(cx, object);
    let is_as_it_was = cx.snapshot.autoscaler_bounds.get(object.uid()).copied() == scaler.bounds(object);
    let is_left_behind = cx.snapshot.targets.iter().all(|target| target.name != source);
    scaler.name(object) == source && (is_as_it_was || is_left_behind)
        || unfrozen(cx, scaler, object) != *object
}

/// One for each target that has none of that kind, and inherits none.
pub fn copies(cx: &Context, scalers: &[(Scaler, &Object)]) -> Progress<Vec<Object>> {
    let mut copies = Vec::new();
    for (place, (scaler, object)) in scalers.iter().enumerate() {
        let of_its_kind = |(_, other): &(Scaler, &Object)| other.kind == object.kind;
        if scalers.iter().position(of_its_kind) != Some(place) {
            continue;
        }
        let present = cx.view.outlines(object.kind)?;
        let heirs = scalers
            .iter()
            .filter(|other| of_its_kind(other))
            .filter_map(|(_, other)| cx.snapshot.heir(source_of(cx, other.uid())));
        let heirs = Vec::from_iter(heirs);
        for (index, target) in cx.snapshot.targets.iter().enumerate() {
            if !heirs.contains(&index) && present.iter().all(|other| scaler.name(other) != target.name) {
                let mut copy =
                    aimed(cx, scaler, object, index, target).fresh().renamed(&copy_name(cx, object, target));
                copy.set_owners(Vec::new());
                scaler.drop_what_is_unique(&mut copy);
                copies.push(copy);
            }
        }
    }
    Ok(copies)
}

/// What it becomes. `None` if its source is merged away.
pub fn thawed(cx: &Context, scaler: &Scaler, object: &Object) -> Option<Object> {
    let heir = cx.snapshot.heir(source_of(cx, object.uid()))?;
    Some(aimed(cx, scaler, object, heir, cx.snapshot.targets.get(heir)?))
}

/// The bounds are recorded first, because each share is worked out from them all.
pub fn thaw(cx: &Context) -> Recording {
    let mut scalers = known(cx)?;
    scalers.retain(|(scaler, object)| is_for_the_whole(cx, scaler, object));
    let bounds =
        scalers.iter().filter_map(|(scaler, object)| Some((object.uid().into(), scaler.bounds(object)?)));
    cx.amend(|snapshot| snapshot.autoscaler_bounds.extend(bounds))?;
    apply(copies(cx, &scalers)?.into_iter().map(Write::create))?;
    Ok(apply(scalers.iter().filter_map(|(scaler, object)| match thawed(cx, scaler, object) {
        None if may_delete(object) => {
            Some(Write::delete(object, Propagation::Background)).filter(|_| !object.is_deleting())
        }
        thawed => {
            Write::edit(object, |edited| *edited = thawed.unwrap_or_else(|| unfrozen(cx, scaler, object)))
        }
    }))?)
}

pub fn restore(cx: &Context) -> Progress {
    let known = known(cx)?.into_iter();
    apply(
        known.filter_map(|(scaler, object)| {
            Write::edit(object, |thawed| *thawed = unfrozen(cx, &scaler, object))
        }),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::memory::object;
    use crate::migration::testing::Story;

    const TARGET: &str = "/spec/scaleTargetRef/name";

    #[test]
    fn an_autoscaler_is_frozen_by_its_policy_and_ends_with_its_share() {
        let spec = json!({"spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 4, "maxReplicas": 9}});
        let hpa = object(Kind::HorizontalPodAutoscaler, "web", "", spec);
        let shards = json!({"targets": [{"name": "web", "matchLabels": {"s": "1"}, "weight": 2}, {"name": "b", "matchLabels": {"s": "2"}}]});
        let story = Story::rolling("app=web").with_spec(shards).and([hpa.clone()]).started();
        for (policy, expected) in
            [("Ignore", "done"), ("Block", "DependentBlocked"), ("Update", "record Snapshot")]
        {
            assert_eq!(
                story.with_spec(json!({"dependentPolicy": {"autoscalers": policy}})).outcome(freeze),
                expected
            );
        }
        let frozen = story.after(freeze).after(freeze);
        let live = |story: Story| story.cluster.get(hpa.kind, "web");
        assert_eq!(live(frozen.clone()).text(TARGET), "reselect-frozen-token");
        assert_eq!(live(frozen.after(restore)), hpa);
        assert_eq!(frozen.outcome(thaw), "create HorizontalPodAutoscaler b");
        let copy = object(hpa.kind, "b", "", json!({"spec": {"scaleTargetRef": {"name": "b"}}}));
        let reset = frozen.and([hpa.clone()]);
        assert_eq!(reset.outcome(thaw), "create HorizontalPodAutoscaler b");
        for story in [frozen, reset] {
            let thawed = live(story.and([copy.clone()]).after(thaw).after(thaw));
            assert_eq!(
                (thawed.text(TARGET), Scaler::of(hpa.kind).unwrap().bounds(&thawed)),
                ("web", Some([3, 6]))
            );
        }
    }
}
