//! The third law: never worse than without.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use stage::manifests::With;

use super::{Held, Law, breach, replay, sort_of};
use crate::simulator::facts::{self, Fact, State};
use crate::simulator::model::Change;
use crate::simulator::play::{self, Run};
use crate::simulator::story::{Act, Scope, Story, Trouble, Twist};

/// By which two runs may differ for no better reason than their timing.
const SLACK: Duration = Duration::from_secs(5);

impl Story {
    /// Forcing a StatefulSet's or DaemonSet's selector cuts short a rollout that an update has to wait for.
    fn second_rollout(&self) -> Duration {
        let rolls = self.workloads.iter().filter(|workload| workload.kind != "Deployment").any(|workload| {
            (self.rolls_back || self.evicts()) && workload.twist == Twist::NewImage
                || self.has_act(|act| *act == Act::Deploy(workload.name))
        });
        Duration::from_millis(if rolls { 2 * self.start_ms } else { 0 })
    }

    /// Forcing a Deployment's selector deletes its history, which makes room in a full quota for an added workload.
    fn wait_for_room(&self, service: &str) -> Duration {
        let is_served = |fact: &Fact| matches!(fact, Fact::Selects(name, _) if name == service);
        let is_new =
            !facts::of_manifests(&[self.release(0), self.outsiders()].concat()).iter().any(is_served);
        let frees_room =
            self.workloads.iter().any(|workload| workload.kind == "Deployment" && workload.has_history);
        match is_new && frees_room && self.troubles.contains(&Trouble::QuotaFills("replicasets")) {
            true => play::FAULTS_LAST,
            false => Duration::ZERO,
        }
    }
}

/// For how long each fact held, and those that hold at the end.
fn durations(run: &Run, evicts: bool) -> (BTreeMap<Fact, Duration>, BTreeSet<Fact>) {
    let (mut all, mut facts, mut since, mut is_held) = (BTreeMap::new(), BTreeSet::new(), run.began, false);
    let mut add = |facts: &BTreeSet<Fact>, time: Duration, is_held: bool| {
        // In a hand-over nothing replaces a pod, which the README gives as a limit.
        for fact in facts.iter().filter(|fact| !is_held || !matches!(fact, Fact::HasNoEndpoint(_))) {
            *all.entry(fact.clone()).or_default() += time;
        }
    };
    let see = |state: &State, change: &Change, matters: bool| {
        let hands_over = |one: &Value| {
            one["status"]["handOverTime"].is_string() && one["status"]["completionTime"].is_null()
        };
        let is_held_now = evicts && state.all("selectormigrations").any(hands_over);
        if matters || is_held_now != is_held {
            add(&facts, change.time.saturating_duration_since(since), is_held);
            (facts, since, is_held) = (state.facts(), change.time.max(run.began), is_held_now);
        }
        Ok(())
    };
    replay(run, see).ok();
    add(&facts, run.ended - since, is_held);
    (all, facts)
}

pub fn never_worse_than_without(story: &Story, run: &Run) -> Held {
    let worse = |sort, text| breach(Law::NeverWorseThanWithout, sort, text);
    let is_a_dependent = |title: &str| {
        !["Deployment", "StatefulSet", "DaemonSet", "Scale", "Deploy(", "Delete", "Evict"]
            .iter()
            .any(|word| title.starts_with(word))
    };
    // Where a quota has no room for a pin, the write that would have lost the pods is blocked, with the cure.
    let is_denial =
        |message: &str| message.starts_with("denied") && !message.contains("Raise that ResourceQuota");
    if let Some((title, refusal)) =
        run.refused.iter().find(|(title, refusal)| is_denial(&refusal.message) && is_a_dependent(title))
    {
        return worse("a dependent's update is denied", format!("{title}: {}", refusal.message));
    }
    let evicts = story.evicts();
    let ((ours, at_last), (plain, plain_at_last)) =
        (durations(run, evicts), durations(&play::without_reselect(story, run), evicts));
    let facts_with = |version, peer: Option<Scope>| {
        let dependents = story.dependents.iter().map(|dependent| {
            let changed =
                peer.filter(|_| dependent.name == "fence").map(|peer| story.changed_peer(peer, version));
            story.dependent(dependent, version).with_spec(changed.unwrap_or(json!({})))
        });
        facts::of_manifests(&Vec::from_iter(
            dependents.chain(story.workloads.iter().filter_map(|w| story.workload(w, version))),
        ))
    };
    let [at_first, as_written] = [0, 1].map(|version| facts_with(version, None));
    // A peer that a user writes in the old labels follows its pods.
    let peers = story
        .acts
        .iter()
        .filter_map(|(_, act)| if let Act::ChangePeer(_, peer) = act { Some(*peer) } else { None });
    let followed = BTreeSet::from_iter(peers.flat_map(|peer| facts_with(1, Some(peer))));
    let is_asked_for =
        |fact: &Fact| [&at_first, &as_written, &followed].iter().any(|facts| facts.contains(fact));
    let is_as_open_without = |pod: &String, time: Duration| {
        let [with, without] = [&ours, &plain].map(|all| all.get(&Fact::Misses("fence".into(), pod.clone())));
        with.zip(without).is_some_and(|(with, without)| time <= *with && *with <= *without + SLACK)
    };
    for (fact, time) in &ours {
        let plain_time = plain.get(fact).copied();
        let is_worse = match fact {
            Fact::HasNoEndpoint(service) => {
                let allowed = SLACK + story.lag() + story.second_rollout() + story.wait_for_room(service);
                *time > plain_time.unwrap_or_default() + allowed
            }
            Fact::Misses(name, _)
                if name == "fence"
                    && fact
                        .opposite()
                        .iter()
                        .all(|own| at_first.contains(own) && as_written.contains(own)) =>
            {
                *time > plain_time.unwrap_or_default() + SLACK + story.lag()
            }
            // Without reselect the caller may be down, while the pod is just as unisolated.
            Fact::Reaches(_, pod, _) if is_as_open_without(pod, *time) => false,
            Fact::Selects(..) | Fact::Reaches(..) => plain_time.is_none() && !is_asked_for(fact),
            Fact::Misses(..) | Fact::IsCutOff(..) => false,
        };
        if is_worse {
            let end =
                if at_last.contains(fact) && !plain_at_last.contains(fact) { ", and for good" } else { "" };
            return worse(
                sort_of(fact),
                format!(
                    "{fact:?} for {time:?}{end}; without reselect for {:?}",
                    plain_time.unwrap_or_default()
                ),
            );
        }
    }
    Ok(())
}
