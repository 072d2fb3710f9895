//! The second law: safe means safe.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Held, Law, breach, describe};
use crate::simulator::manifests::workload_of;
use crate::simulator::model::{Change, Read};
use crate::simulator::play::{self, Outcome, Run};
use crate::simulator::story::{Act, Story, Trouble, Twist, Way};

/// Longer than a hand-over with two waits for the network, and shorter than the troubles.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

pub fn hand_overs_go_through(story: &Story, run: &Run) -> Held {
    let has_nothing_to_give = story.troubles.contains(&Trouble::QuotaFills("replicasets"))
        && story.workloads.iter().any(|workload| workload.kind == "Deployment" && !workload.has_history);
    if has_nothing_to_give {
        return Ok(());
    }
    let mut held = BTreeMap::new();
    for change in
        run.log[run.set_up..].iter().filter(|change| play::is_held(&change.object) || change.is_deletion)
    {
        held.entry(change.object.uid()).or_insert(change.time);
        let time = change.time - held[change.object.uid()];
        if change.is_deletion && time > LONGEST_HOLD + story.lag() {
            return breach(
                Law::SafeMeansSafe,
                "a hand-over stalls",
                format!("After {time:?}, {}", describe(run, change)),
            );
        }
    }
    Ok(())
}

/// In place, a pod is stopped or started only for a user's reason.
pub fn pods_keep_running(story: &Story, run: &Run) -> Held {
    let touches_pods = story.evicts()
        || story.has_act(|act| matches!(act, Act::Scale(..) | Act::Deploy(_) | Act::StartStuckPod(..)));
    let is_calm = |name: &str| {
        story.workloads.iter().any(|workload| workload.name == name && workload.twist == Twist::None)
    };
    let restarts = run.log[run.set_up..].iter().find(|change| {
        change.resource == "pods"
            && (change.old.is_none() || change.object.is_deleting())
            && is_calm(workload_of(&change.object))
    });
    // A roll may stop a pod once it has started one, or where only a quota keeps it from that.
    let is_rolled =
        |change: &Change| story.way == Way::RollingUpdate && (change.old.is_none() || story.has_quota());
    match restarts.filter(|change| !touches_pods && !is_rolled(change)) {
        Some(change) => breach(Law::SafeMeansSafe, "a pod is started or stopped", describe(run, change)),
        None => Ok(()),
    }
}

pub fn the_verdict_holds(story: &Story, run: &Run) -> Held {
    let is_stopped = story
        .has_act(|act| matches!(act, Act::AbortMigrations | Act::DeleteMigrations | Act::StartStuckPod(..)));
    match &run.outcome {
        Outcome::Failed if story.way == Way::Command && !is_stopped => {
            breach(Law::SafeMeansSafe, "a safe release fails", format!("{:?}", run.refused.last()))
        }
        Outcome::Blocked(why)
            if story.only_relabels()
                && story.acts.is_empty()
                && !story.has_quota()
                && !why.contains("can't count the pods")
                && story.outsiders().is_empty() =>
        {
            breach(Law::SafeMeansSafe, "a sound release is blocked", why.clone())
        }
        _ => Ok(()),
    }
}
