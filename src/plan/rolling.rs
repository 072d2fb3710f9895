//! RollingUpdate: temporary Deployments step up while the source steps down.

use serde_json::Value;

use super::budget::{Budget, Direction, Group};
use super::context::{Context, until_observed};
use super::halt::apply_then;
use super::snapshot::Target;
use super::{Halt, Note, Progress, Write, apply, autoscalers, bridge, dependents, orphans, until};
use crate::api::{Reason, keys};
use crate::object::{Kind, Object, Pod, digest, managed_fields};
use crate::workload::{PAUSED, REPLICAS, TEMPLATE};

/// The manager under which the HorizontalPodAutoscaler controller writes.
const CONTROLLER_MANAGER: &str = "kube-controller-manager";

/// Scaling a Deployment that has two active ReplicaSets removes pods from both, ready or not.
pub fn is_mid_rollout(deployment: &Object, sets: &[&Object]) -> bool {
    let mut active = sets.iter().filter(|set| set.replicas() > 0);
    let outdated =
        |set: &&Object| !deployment.is_paused() && set.plain_template() != deployment.plain_template();
    active.next().is_some_and(outdated) || active.next().is_some()
}

fn until_settled(deployment: &Object, sets: &[&Object]) -> Progress {
    until(!is_mid_rollout(deployment, sets), || {
        let cure =
            if deployment.is_paused() { "it is paused, so resume it" } else { "if it is stuck, undo it" };
        format!("the rollout of {deployment} to finish; {cure}, or use strategy InPlace")
    })
}

pub fn await_rollout(cx: &Context) -> Progress {
    let source = cx.live_source()?;
    until_observed([source])?;
    until_settled(source, &cx.sets_of(source)?)
}

/// The replicas that the user wants. While we own the field, its value is ours and status has theirs.
pub fn wanted(cx: &Context, source: &Object) -> i64 {
    let Some(remembered) = cx.status.replicas.filter(|_| cx.snapshot.is_rolling()) else {
        return source.replicas();
    };
    let managers = managed_fields::managers(source, REPLICAS);
    // An autoscaler that has not yet seen its freeze must not shrink the total.
    let from_user = !managers.contains(&keys::MANAGER) && managers.iter().any(|m| *m != CONTROLLER_MANAGER);
    if from_user { source.replicas() } else { remembered.max(source.replicas()) }
}

/// The temporary Deployment, at 0 replicas. It has none of the source's metadata, because operators
/// and GitOps tools prune Deployments that carry their labels.
pub fn replacement(cx: &Context, source: &Object, template: &Value, target: &Target) -> Object {
    let mut replacement = Object::named(Kind::Deployment, &cx.replacement_name(target));
    replacement.set("/spec", source.at("/spec").clone());
    replacement.set(TEMPLATE, template.clone());
    replacement.set(REPLICAS, 0);
    replacement.remove(PAUSED);
    replacement.set_selector(&target.change.selector);
    cx.snapshot.relabeller().relabel(&mut replacement, &target.change);
    replacement.set_template_label(keys::BRIDGE, cx.snapshot.bridged.then_some(cx.token));
    replacement.set_label(keys::MIGRATION, Some(cx.token));
    replacement.set_label(keys::TEMPLATE, Some(&digest(&template.to_string(), 10)));
    replacement
}

/// Creates the replacements, and keeps them on the template that the source is really running, so
/// that a deploy during the migration is not undone.
fn sync_replacements(cx: &Context, source: &Object, sets: &[&Object]) -> Progress {
    let running = sets.iter().find(|set| set.replicas() > 0).map(|set| set.plain_template());
    let template = running.clone().unwrap_or_else(|| source.plain_template());
    let mut writes = Vec::new();
    for (target, present) in cx.snapshot.targets.iter().zip(cx.replacements()?) {
        let wished = replacement(cx, source, &template, target);
        let follows = running.is_some() || !source.is_paused();
        match present {
            None => {
                orphans::guard_against_adoption(cx, target)?;
                writes.push(Write::create(wished));
            }
            Some(present) if follows && present.label(keys::TEMPLATE) != wished.label(keys::TEMPLATE) => {
                writes.extend(Write::edit(present, |d| {
                    d.set(TEMPLATE, wished.at(TEMPLATE).clone());
                    d.set_label(keys::TEMPLATE, wished.label(keys::TEMPLATE));
                }));
            }
            Some(_) => {}
        }
    }
    apply(writes)
}

/// A Deployment with its pods counted.
struct Member<'a> {
    deployment: &'a Object,
    sets: Vec<&'a Object>,
    group: Group,
}

impl<'a> Member<'a> {
    fn new(deployment: &'a Object, sets: Vec<&'a Object>, pods: &[&Pod], goal: i64) -> Self {
        let own = || pods.iter().filter(|pod| sets.iter().any(|set| pod.is_controlled_by(set.uid())));
        let (live, ready) = (own().filter(|p| p.is_live).count(), own().filter(|p| p.is_ready).count());
        let group = Group {
            goal,
            scale: deployment.replicas(),
            live: (live as i64).max(sets.iter().map(|set| set.replicas()).sum()),
            // Status knows minReadySeconds but may lag; the pods are current.
            available: deployment.available_replicas().min(ready as i64),
        };
        Self { deployment, sets, group }
    }

    fn has_arrived(&self) -> bool {
        let Group { goal, scale, live, available } = self.group;
        (scale, live) == (goal, goal) && available >= goal
    }
}

/// The source first, then each replacement that exists.
fn members<'a>(
    cx: &Context<'a>,
    source: &'a Object,
    total: i64,
    direction: Direction,
) -> Progress<Vec<Member<'a>>> {
    let moved = if direction == Direction::Forward { total } else { 0 };
    let mut replacements = Vec::new();
    for (deployment, share) in cx.replacements()?.into_iter().zip(cx.snapshot.shares(moved)) {
        if let Some(deployment) = deployment {
            replacements.push((deployment, cx.sets_of(deployment)?, share));
        }
    }
    let old_sets = cx.sets_of(source)?;
    let new_sets: Vec<_> = replacements.iter().flat_map(|(_, sets, _)| sets.clone()).collect();
    let (old_pods, new_pods) = (cx.pods_of(&old_sets)?, cx.pods_of(&new_sets)?);
    let mut members = vec![Member::new(source, old_sets, &old_pods, total - moved)];
    members.extend(replacements.into_iter().map(|(d, sets, share)| Member::new(d, sets, &new_pods, share)));
    Ok(members)
}

/// Scales everything as far as the budget allows now.
fn scale(cx: &Context, source: &Object, total: i64, members: &[Member], direction: Direction) -> Progress {
    let groups: Vec<_> = members.iter().map(|m| m.group).collect();
    let scales = Budget::resolve(cx.spec, source, total)?.step(&groups, direction);
    let (mut writes, mut note) = (Vec::new(), None);
    for (member, scale) in members.iter().zip(scales) {
        let Some(write) = Write::edit(member.deployment, |d| d.set(REPLICAS, scale)) else {
            continue;
        };
        if member.deployment.uid() != source.uid() {
            writes.push(write.unguarded());
            continue;
        }
        if direction == Direction::Forward {
            // The old pods go only while everything that needs them also selects the new ones.
            autoscalers::freeze(cx)?;
            dependents::keep_bridged(cx)?;
            if managed_fields::managers(source, REPLICAS).iter().any(|m| *m != keys::MANAGER) {
                cx.may_take_over(source, REPLICAS)?;
                note = Some(Note::Contended);
            }
        }
        writes.push(write);
    }
    apply_then(writes, note)
}

fn remember_total(cx: &Context, source: &Object) -> Progress<i64> {
    let total = wanted(cx, source);
    if cx.status.replicas == Some(total) { Ok(total) } else { Err(Halt::Record(Note::Replicas(total))) }
}

fn until_arrived(member: &Member) -> Progress {
    let (deployment, Group { goal, live, available, .. }) = (member.deployment, member.group);
    until(member.has_arrived(), || match goal {
        0 => format!("the last {live} pods of {deployment} to go"),
        _ => format!("{deployment} to have {goal} available pods; it has {available}"),
    })
}

fn refused_pods(member: &Member) -> Progress {
    let Some(message) = member.deployment.condition("ReplicaFailure").filter(|_| !member.has_arrived())
    else {
        return Ok(());
    };
    let (reason, cure) = if message.contains("quota") {
        (Reason::QuotaExceeded, "Raise the quota, or set maxSurge to 0 and maxUnavailable above 0")
    } else {
        (Reason::PodsRefused, "Allow these pods")
    };
    let message = format!(
        "{} can't create its pods: {message}. {cure}, or abort and use strategy InPlace.",
        member.deployment
    );
    Err(reason.because(message).into())
}

pub fn roll(cx: &Context) -> Progress {
    bridge::maintain(cx)?;
    let source = cx.live_source()?;
    let total = remember_total(cx, source)?;
    let sets = cx.sets_of(source)?;
    until_settled(source, &sets)?;
    sync_replacements(cx, source, &sets)?;
    let members = members(cx, source, total, Direction::Forward)?;
    members.iter().try_for_each(|m| until_settled(m.deployment, &m.sets))?;
    scale(cx, source, total, &members, Direction::Forward)?;
    members.iter().skip(1).try_for_each(refused_pods)?;
    members.iter().rev().try_for_each(until_arrived)?;
    until_observed(members.iter().map(|m| m.deployment))
}

/// The roll in reverse. It is done when the replacements are empty and the source has its scale.
pub fn roll_back(cx: &Context) -> Progress {
    let Some(source) = cx.source()?.filter(|source| !source.is_deleting()) else {
        return Ok(());
    };
    let total = remember_total(cx, source)?;
    let members = members(cx, source, total, Direction::Back)?;
    scale(cx, source, total, &members, Direction::Back)?;
    if members.iter().skip(1).all(Member::has_arrived) && source.replicas() == total {
        return Ok(());
    }
    members.iter().take(1).try_for_each(refused_pods)?;
    members.iter().try_for_each(until_arrived)
}
