//! The first law: nothing is lost.

use std::collections::BTreeSet;

use super::{Held, Law, breach, describe, replay, sort_of};
use crate::simulator::budgets;
use crate::simulator::facts::{self, Fact, State, ready_endpoints, service_of};
use crate::simulator::manifests::workload_of;
use crate::simulator::model::{Change, Read};
use crate::simulator::play::Run;
use crate::simulator::story::{Act, Story, Twist};

pub fn nothing_is_lost(story: &Story, run: &Run) -> Held {
    let [before, after] = [0, 1].map(|version| facts::of_manifests(&story.release(version)));
    let outside = facts::of_manifests(&[story.release(0), story.outsiders()].concat());
    let is_an_outsiders = |fact: &&Fact| matches!(fact, Fact::Selects(name, _) if story.outsiders().iter().any(|one| one.name() == name));
    // A new pod of a workload that is removed and added is none that an outsider ever had.
    let is_carried = |fact: &&Fact| matches!(fact, Fact::Selects(_, name) if story.workloads.iter().any(|w| w.name == name && matches!(w.twist, Twist::None | Twist::NewImage)));
    let kept = BTreeSet::from_iter(
        before.intersection(&after).chain(outside.iter().filter(is_an_outsiders).filter(is_carried)),
    );
    let forbidden = BTreeSet::from_iter(kept.iter().filter_map(|fact| fact.opposite()));
    let check = |state: &State, change: &Change, matters: bool| {
        if let Some(fact) =
            matters.then(|| state.facts()).and_then(|facts| facts.intersection(&forbidden).next().cloned())
        {
            return breach(Law::NothingIsLost, sort_of(&fact), format!("{fact:?} {}", describe(run, change)));
        }
        let Some(old) = change.old.as_deref().filter(|_| change.resource == "endpointslices") else {
            return Ok(());
        };
        let dropped =
            ready_endpoints(old).filter(|uid| ready_endpoints(&change.object).all(|kept| kept != *uid));
        for pod in dropped.filter_map(|uid| state.all("pods").find(|pod| pod.uid() == uid && pod.is_ready()))
        {
            if kept.contains(&Fact::Selects(service_of(old).into(), workload_of(pod).into())) {
                return breach(
                    Law::NothingIsLost,
                    "an endpoint is lost",
                    format!("Pod {} {}", pod.name(), describe(run, change)),
                );
            }
        }
        Ok(())
    };
    replay(run, check).map(drop)
}

/// A drain leaves all but one of the pods that the manifests ask for, of the workloads that have any.
pub fn budgets_hold(story: &Story, run: &Run) -> Held {
    let is_resized = story.has_act(|act| matches!(act, Act::Scale(..))) || !story.only_relabels();
    if is_resized || story.dependents.iter().all(|dependent| dependent.name != "budget") {
        return Ok(());
    }
    let check = |state: &State, change: &Change, _| {
        let objects = Vec::from_iter(state.everything());
        let Some(drain) =
            state.all("poddisruptionbudgets").next().map(|budget| budgets::drain(&objects, budget))
        else {
            return Ok(());
        };
        let present =
            story.workloads.iter().filter(|w| drain.pods.iter().any(|pod| workload_of(pod) == w.name));
        let least = present.map(|workload| workload.replicas as i64).sum::<i64>() - 1;
        match drain.allowed > 0 && drain.healthy - drain.allowed < least {
            true => breach(
                Law::NothingIsLost,
                "a budget allows too much",
                format!("{} evictions {}", drain.allowed, describe(run, change)),
            ),
            false => Ok(()),
        }
    };
    replay(run, check).map(drop)
}
