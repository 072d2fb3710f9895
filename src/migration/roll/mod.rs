//! RollingUpdate: temporary Deployments step up while the sources step down.

mod replacement;

use std::collections::BTreeMap;

use self::replacement::{is_of_a_quota, lacks_only_room, pods_refused};
pub use self::replacement::{pod_refusal, replacement};
use super::budget::{Budget, Direction, Group, Pair};
use super::context::{Context, until_observed};
use super::state::{Note, Recording};
use super::{autoscalers, bridge, disruption, merge, selectors};
use crate::api::keys;
use crate::engine::{Halt, Progress, Write, apply, apply_then, together, until};
use crate::object::managed_fields::{self, MANAGER};
use crate::object::{Object, Pod};
use crate::workload::REPLICAS;

/// Scaling a Deployment that has two active ReplicaSets removes pods from both, ready or not.
pub fn is_mid_rollout(deployment: &Object, sets: &[&Object]) -> bool {
    let mut active = sets.iter().filter(|set| set.replicas() > 0);
    let outdated =
        |set: &&Object| !deployment.is_paused() && set.plain_template() != deployment.plain_template();
    active.next().is_some_and(outdated) || active.next().is_some()
}

fn until_settled(deployment: &Object, sets: &[&Object]) -> Progress {
    until(!is_mid_rollout(deployment, sets), || {
        let cure = if deployment.is_paused() {
            "it is paused, so resume it"
        } else {
            "if it is stuck, run `kubectl rollout undo`"
        };
        format!("the rollout of {deployment} to finish; {cure}, or use strategy InPlace")
    })
}

pub fn await_rollout(cx: &Context) -> Progress {
    let sources = cx.live_sources()?;
    until_observed(sources.iter().copied())?;
    sources.iter().try_for_each(|source| until_settled(source, &cx.sets_of(source)?))
}

/// A Deployment with its pods counted.
struct Member<'a> {
    deployment: &'a Object,
    sets: Vec<&'a Object>,
    group: Group,
    /// Whether Kubernetes' own cache shows a pod of it.
    has_pods: bool,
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
        Self {
            has_pods: live > 0 && sets.iter().any(|set| set.counted_replicas() > 0),
            deployment,
            sets,
            group,
        }
    }

    fn refusal(&self) -> Option<&'a str> {
        self.deployment.condition("ReplicaFailure").filter(|_| !self.has_arrived())
    }

    fn has_arrived(&self) -> bool {
        let Group { goal, scale, live, available } = self.group;
        (scale, live) == (goal, goal) && available >= goal
    }
}

/// The Deployments of a roll, and the way that it goes.
struct Roll<'a> {
    sources: Vec<Member<'a>>,
    /// Those that exist.
    replacements: Vec<Member<'a>>,
    pairs: Vec<Pair>,
    total: i64,
    direction: Direction,
}

impl<'a> Roll<'a> {
    fn of(cx: &Context<'a>, sources: &[&'a Object], direction: Direction) -> Progress<Self> {
        let (snapshot, is_forward) = (cx.snapshot, direction == Direction::Forward);
        let total = sources.iter().map(|source| cx.wanted_replicas(source)).sum();
        let shares = cx.replacements()?.into_iter().zip(snapshot.shares(total)).enumerate();
        let new = Vec::from_iter(shares.filter_map(|(target, (d, share))| Some((target, d?, share))));
        let pairs = sources.iter().enumerate().filter(|_| snapshot.merges()).filter_map(|(place, source)| {
            let target = snapshot.continuation(snapshot.source_index(source.uid())?)?;
            let (other, (.., share)) = new.iter().enumerate().find(|(_, (index, ..))| *index == target)?;
            Some(Pair {
                groups: [place, sources.len() + other],
                size: cx.wanted_replicas(source).min(*share),
            })
        });
        let old =
            sources.iter().map(|source| (*source, if is_forward { 0 } else { cx.wanted_replicas(source) }));
        Ok(Self {
            sources: members(cx, old.collect())?,
            replacements: members(
                cx,
                new.iter().map(|(_, d, share)| (*d, if is_forward { *share } else { 0 })).collect(),
            )?,
            pairs: pairs.collect(),
            total,
            direction,
        })
    }

    fn members(&self) -> impl DoubleEndedIterator<Item = &Member<'a>> {
        self.sources.iter().chain(&self.replacements)
    }

    /// Slows the shrinking so that a PodDisruptionBudget never expects fewer pods. It counts only a Deployment that has one.
    fn keep_the_count(&self, cx: &Context, budget: Budget, scales: &mut [i64]) -> Progress {
        let counted = || self.members().filter(|member| member.has_pods);
        let mut spare = (counted().map(|member| member.group.scale).sum::<i64>() - self.total).max(0);
        let slowed = Vec::from_iter(self.members().zip(&*scales).map(|(member, scale)| {
            let asked = if member.has_pods { (member.group.scale - scale).max(0) } else { 0 };
            let granted = asked.min(spare);
            spare -= granted;
            scale + asked - granted
        }));
        if slowed == scales {
            return Ok(());
        }
        let pods = cx.pods_of(&Vec::from_iter(self.members().flat_map(|member| member.sets.clone())))?;
        let Some(&counting) = disruption::relative(cx, &pods)?.first() else { return Ok(()) };
        let is_stuck = self.members().zip(&slowed).all(|(member, scale)| *scale == member.group.scale);
        let full =
            self.members().find_map(|member| member.refusal().filter(|refusal| is_of_a_quota(refusal)));
        match (self.direction, budget.surge, full.filter(|_| is_stuck)) {
            (_, 1.., None) => scales.copy_from_slice(&slowed),
            // Nothing may keep an abort from ending.
            (Direction::Back, ..) => {}
            (_, _, Some(refusal)) => return Err(disruption::needs_room(counting, refusal).into()),
            _ => return Err(disruption::needs_surge(counting).into()),
        }
        Ok(())
    }

    /// An old pod that is stopped may never come back.
    fn until_a_pod_is_admitted(&self, cx: &Context, budget: Budget) -> Progress {
        let is_short_of_room =
            self.replacements.iter().find_map(Member::refusal).map(|refusal| lacks_only_room(cx, refusal));
        if self.total == 0
            || self.replacements.iter().any(|new| new.has_pods)
            || is_short_of_room.transpose()? == Some(true)
        {
            return Ok(());
        }
        self.replacements.iter().try_for_each(refused_pods)?;
        pod_refusal(cx)?.map_or(Ok(()), Err)?;
        until(budget.surge == 0, || "the first new pod to be created".into())
    }

    /// Scales everything as far as the budget allows now.
    fn scale(&self, cx: &Context) -> Recording {
        let Some(first) = self.sources.first() else { return Ok(()) };
        let groups = Vec::from_iter(self.members().map(|member| member.group));
        let budget = Budget::resolve(cx.spec, first.deployment, self.total)?;
        let mut scales = budget.step(&groups, &self.pairs, self.direction);
        self.keep_the_count(cx, budget, &mut scales)?;
        let (mut growth, mut writes, mut shrinking) = (Vec::new(), Vec::new(), Vec::new());
        for (member, scale) in self.members().zip(scales) {
            let Some(write) = Write::edit(member.deployment, |d| d.set(REPLICAS, scale)) else {
                continue;
            };
            let is_source = cx.snapshot.source_index(member.deployment.uid()).is_some();
            shrinking
                .extend((is_source && self.direction == Direction::Forward).then_some(member.deployment));
            let batch = if scale > member.group.scale { &mut growth } else { &mut writes };
            batch.push(if is_source { write } else { write.unguarded() });
        }
        let clear = || -> Recording<_> {
            self.until_a_pod_is_admitted(cx, budget)?;
            may_shrink(cx, &shrinking)
        };
        let note = match (!shrinking.is_empty()).then(clear).transpose() {
            // Whatever keeps the old pods must not keep new ones from making up for those that went.
            Err(Halt::Block(_) | Halt::Wait(_)) if !growth.is_empty() => return Ok(apply(growth)?),
            cleared => cleared?.flatten(),
        };
        apply_then(growth.into_iter().chain(writes), note)
    }
}

/// Each Deployment comes with its goal. One list of pods serves them all.
fn members<'a>(cx: &Context<'a>, deployments: Vec<(&'a Object, i64)>) -> Progress<Vec<Member<'a>>> {
    let sets = together(deployments.iter().map(|(deployment, _)| cx.sets_of(deployment)))?;
    let pods = cx.pods_of(&sets.concat())?;
    Ok(deployments.into_iter().zip(sets).map(|((d, goal), sets)| Member::new(d, sets, &pods, goal)).collect())
}

/// The old pods go only while everything that needs them also selects the new ones.
fn may_shrink(cx: &Context, sources: &[&Object]) -> Recording<Option<Note>> {
    autoscalers::freeze(cx)?;
    selectors::keep_bridged(cx)?;
    let is_theirs =
        |source: &&&Object| managed_fields::managers(source, REPLICAS).iter().any(|m| *m != MANAGER);
    let Some(source) = sources.iter().find(is_theirs) else { return Ok(None) };
    cx.may_take_over(source, REPLICAS)?;
    Ok(Some(Note::Contended))
}

fn remember_sizes(cx: &Context, sources: &[&Object]) -> Recording {
    let sizes =
        BTreeMap::from_iter(sources.iter().map(|source| (source.name().into(), cx.wanted_replicas(source))));
    let total = sizes.values().sum();
    if cx.snapshot.merges() && cx.status.source_replicas != sizes {
        return Err(Halt::Record(Note::SourceReplicas(sizes)));
    }
    if cx.status.replicas == Some(total) { Ok(()) } else { Err(Halt::Record(Note::Replicas(total))) }
}

fn until_arrived(member: &Member) -> Progress {
    let (deployment, Group { goal, live, available, .. }) = (member.deployment, member.group);
    let (age, which) =
        if deployment.label(keys::TEMPLATE).is_some() { ("new", "the temporary ") } else { ("old", "") };
    until(member.has_arrived(), || match goal {
        0 => format!("the last {live} {age} pods of {which}{deployment} to go"),
        _ => format!("the {age} pods to become available: {available} of {goal} are, in {which}{deployment}"),
    })
}

fn refused_pods(member: &Member) -> Progress {
    member.refusal().map_or(Ok(()), |refusal| Err(pods_refused(member.deployment, refusal).into()))
}

pub fn roll(cx: &Context) -> Recording {
    bridge::maintain(cx)?;
    let sources = cx.live_sources()?;
    remember_sizes(cx, &sources)?;
    if let Some(fight) = cx.fight_over_a_selector() {
        // Between two repairs the dependent has only the old pods, so those have to be enough.
        Roll::of(cx, &sources, Direction::Back)?.scale(cx)?;
        return Err(fight.into());
    }
    sources.iter().try_for_each(|source| until_settled(source, &cx.sets_of(source)?))?;
    merge::await_likeness(cx)?;
    replacement::sync(cx, &sources)?;
    let roll = Roll::of(cx, &sources, Direction::Forward)?;
    roll.members().try_for_each(|m| until_settled(m.deployment, &m.sets))?;
    roll.scale(cx)?;
    roll.replacements.iter().try_for_each(refused_pods)?;
    roll.members().rev().try_for_each(until_arrived)?;
    Ok(until_observed(roll.members().map(|m| m.deployment))?)
}

/// The roll in reverse. It is done when the replacements are empty and the sources have their scale.
pub fn roll_back(cx: &Context) -> Recording {
    let sources = cx.standing_sources()?;
    if sources.is_empty() {
        return Ok(());
    }
    remember_sizes(cx, &sources)?;
    let roll = Roll::of(cx, &sources, Direction::Back)?;
    roll.scale(cx)?;
    if roll.replacements.iter().all(Member::has_arrived)
        && roll.sources.iter().all(|m| m.group.scale == m.group.goal)
    {
        return Ok(());
    }
    roll.sources.iter().try_for_each(refused_pods)?;
    Ok(roll.members().try_for_each(until_arrived)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::View;
    use crate::engine::memory::object;
    use crate::migration::testing::{Story, pod, service, workload};
    use crate::object::Kind;

    #[test]
    fn old_pods_go_only_as_new_ones_are_available() {
        let mut story = Story::rolling("app=web,tier=ui");
        assert_eq!(story.outcome(roll), "record Replicas(2)");
        story.status.replicas = Some(2);
        let view = View::default();
        let (cx, source) = (Context::new(&story.input(), &view, &story.snapshot), story.source());
        let empty = replacement(&cx, &source, &source.plain_template(), &story.snapshot.targets[0]);
        let name = empty.name();
        assert_eq!(story.outcome(roll), format!("create {empty}"));

        let with_new = |replicas: i64, available: i64, condition: &str| {
            let conditions = [
                json!({"type": "ReplicaFailure", "status": if condition.is_empty() { "False" } else { "True" }, "message": condition}),
            ];
            let state = json!({"spec": {"replicas": replicas}, "status": {"availableReplicas": available, "conditions": conditions}});
            let set =
                workload(Kind::ReplicaSet, "new", "app=web,tier=ui", replicas).under(Kind::Deployment, name);
            let pods = (0..replicas)
                .map(|n| pod(&format!("new-{n}"), "app=web,tier=ui").under(Kind::ReplicaSet, "new"));
            story.and([object(Kind::Deployment, name, "", empty.json().clone()).with(state), set]).and(pods)
        };
        let second = workload(Kind::ReplicaSet, "web-2", "app=web", 1).under(Kind::Deployment, "web");
        for (story, expected) in [
        (with_new(0, 0, ""), format!("patch {empty}")),
        (with_new(1, 0, ""), format!("wait for the new pods to become available: 0 of 2 are, in the temporary {empty}")),
        (with_new(1, 0, "exceeded quota"), "QuotaExceeded".into()),
        (with_new(1, 0, "forbidden"), "PodsRefused".into()),
        (with_new(1, 1, ""), "patch Deployment web".into()),
        (with_new(1, 1, "").and([service("late", "app=web,pod-template-hash=1")]), "DependentAmbiguous".into()),
        (with_new(1, 1, "").and([second]), "wait for the rollout of Deployment web to finish; if it is stuck, run `kubectl rollout undo`, or use strategy InPlace".into()),
        (with_new(1, 1, "").without(Kind::Deployment, "web"), "WorkloadDeleted".into()),
    ] {
        assert_eq!(story.outcome(roll), expected);
    }
    }
}
