//! Holds a run against the three laws, after each of its writes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};
use stage::manifests::With;

use super::budgets;
use super::facts::{self, Fact, State, ready_endpoints, service_of};
use super::manifests::workload_of;
use super::model::{Change, Read};
use super::play::{self, Outcome, Run};
use super::story::{Act, Scope, Story, Trouble, Twist, Way};
use super::user::Write;

/// By which two runs may differ for no better reason than their timing.
const SLACK: Duration = Duration::from_secs(5);

const UNATTENDED: &str = "a selector that reselect has changed misses pods while the operator is down";
const ABANDONED: &str = "a hand-over is left unfinished because its migration was removed by force";
/// The sorts of breach that have no cure yet. A campaign counts and shows these, and fails for any other.
pub const UNCURED: [&str; 2] = [UNATTENDED, ABANDONED];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Law {
    NothingIsLost,
    SafeMeansSafe,
    NeverWorseThanWithout,
    EverythingEnds,
}

#[derive(Clone, Debug)]
pub struct Breach {
    pub law: Law,
    /// The same for breaches of one sort.
    pub sort: &'static str,
    pub text: String,
}

type Held = Result<(), Breach>;

fn breach(law: Law, sort: &'static str, text: String) -> Held {
    Err(Breach { law, sort, text })
}

fn sort_of(fact: &Fact) -> &'static str {
    match fact {
        Fact::Selects(..) => "a dependent gains pods",
        Fact::Misses(..) => "a dependent loses pods",
        Fact::Reaches(..) => "a policy opens",
        Fact::IsCutOff(..) => "a policy closes",
        Fact::HasNoEndpoint(_) => "a Service is empty",
    }
}

pub fn describe(run: &Run, change: &Change) -> String {
    let (object, verb) = (&change.object, if change.is_deletion { "deletes" } else { "writes" });
    let gist = match change.resource {
        "pods" => object.labels().to_string(),
        "services" | "poddisruptionbudgets" => object["spec"]["selector"].to_string(),
        "networkpolicies" => object["spec"].to_string(),
        "endpointslices" => format!("{} ready", ready_endpoints(object).count()),
        "selectormigrations" => object["status"]["conditions"][0]["message"].to_string(),
        _ => format!("{} {}", object["spec"]["replicas"], object["status"]),
    };
    let pin = object["metadata"]["annotations"]["reselect.io/pin"]
        .as_str()
        .map(|pin| pin.parse::<Value>().unwrap());
    let goals = pin.iter().flat_map(|pin| pin["entries"].as_object().unwrap().values());
    let goals = String::from_iter(goals.map(|entry| format!(", pinned for {}", entry["goal"])));
    let time = change.time.saturating_duration_since(run.began).as_millis();
    format!("at {time} ms {} {verb} {}/{}: {gist}{goals}", change.writer, change.resource, object.name())
}

/// Calls `see` with the state at the start, and after each later change.
fn replay(run: &Run, mut see: impl FnMut(&State, &Change, bool) -> Held) -> Result<State, Breach> {
    let mut state = State::default();
    for (place, change) in run.log.iter().enumerate() {
        let matters = state.take_in(change);
        if place + 1 >= run.set_up {
            see(&state, change, matters || place + 1 == run.set_up)?;
        }
    }
    Ok(state)
}

impl Story {
    /// How much longer than usual Kubernetes may take to act.
    fn lag(&self) -> Duration {
        let lags =
            self.troubles.iter().map(|trouble| if let Trouble::Lag(_, lag) = trouble { *lag } else { 0 });
        Duration::from_millis(4 * lags.sum::<u64>())
    }

    /// Forcing a StatefulSet's or DaemonSet's selector cuts short a rollout that an update has to wait for.
    fn second_rollout(&self) -> Duration {
        let rolls = self.workloads.iter().filter(|workload| workload.kind != "Deployment").any(|workload| {
            (self.rolls_back || self.evicts()) && workload.twist == Twist::NewImage
                || self.has_act(|act| *act == Act::Deploy(workload.name))
        });
        Duration::from_millis(if rolls { 2 * self.start_ms } else { 0 })
    }

    /// Whether a user changes by hand what the first law is about, or takes the migration out of reselect's hands.
    fn is_meddled_with(&self) -> bool {
        self.has_act(|act| {
            matches!(
                act,
                Act::PatchTerm(..)
                    | Act::Recreate(_)
                    | Act::ChangePeer(..)
                    | Act::Delete(_)
                    | Act::StripAndDeleteMigrations
            )
        })
    }

    /// The webhook sees one object at a time, and so can carry only what is relabelled.
    fn is_promised(&self, run: &Run) -> bool {
        let goes_by_webhook = self.way == Way::Webhook || self.has_act(|act| *act == Act::SendDependents);
        // Dependents whose workloads are never sent are a user's own change of selector.
        let ends_on_them = matches!(run.landed.last(), Some((_, Write::Act(Act::SendDependents))));
        let is_half_a_release =
            goes_by_webhook && self.way != Way::Webhook && !run.is_sent || self.rolls_back && ends_on_them;
        !self.is_meddled_with()
            && !is_half_a_release
            && run.unanswered.iter().all(|resource| *resource == "pods")
            && (self.only_relabels() || !goes_by_webhook)
    }
}

fn nothing_is_lost(story: &Story, run: &Run) -> Held {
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
fn budgets_hold(story: &Story, run: &Run) -> Held {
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

/// Longer than a hand-over with two waits for the network, and shorter than the troubles.
const LONGEST_HOLD: Duration = Duration::from_secs(60);

fn hand_overs_go_through(story: &Story, run: &Run) -> Held {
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
fn pods_keep_running(story: &Story, run: &Run) -> Held {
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

fn the_verdict_holds(story: &Story, run: &Run) -> Held {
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

fn never_worse_than_without(story: &Story, run: &Run) -> Held {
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
            Fact::HasNoEndpoint(_) => {
                *time > plain_time.unwrap_or_default() + SLACK + story.lag() + story.second_rollout()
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

fn everything_ends(story: &Story, run: &Run) -> Held {
    let state = replay(run, |_, _, _| Ok(()))?;
    let is_stripped = story.has_act(|act| *act == Act::StripAndDeleteMigrations);
    for migration in state.all("selectormigrations").filter(|one| one["status"]["completionTime"].is_null()) {
        let condition = &migration["status"]["conditions"][0];
        // What a user has broken waits for that user.
        if !story.is_meddled_with() && !story.has_act(|act| matches!(act, Act::StartStuckPod(..))) {
            return breach(
                Law::EverythingEnds,
                "a migration never ends",
                format!("{}: {}", migration.name(), condition["message"]),
            );
        }
    }
    let has_trace = |object: &&Value| {
        let is_pinned = object["metadata"]["annotations"]["reselect.io/pin"].is_string();
        let is_ours =
            ["SelectorMigration", "SelectorGuard", "Namespace"].iter().any(|kind| object["kind"] == *kind);
        let mut object = (*object).clone();
        object["metadata"]["managedFields"] = Value::Null;
        if object["kind"] == "MutatingWebhookConfiguration" {
            return false;
        }
        // A migration that is removed by force leaves what `reselect traces` finds.
        if is_stripped {
            is_pinned
        } else {
            !is_ours && !object.is_deleting() && object.to_string().contains("reselect")
        }
    };
    // Otherwise a pin rightly stays, and keeps its pods.
    let is_over = run.outcome == Outcome::Passed
        && (story.only_relabels() || story.way != Way::Webhook || story.outsiders().is_empty())
        && !story.has_act(|act| {
            matches!(act, Act::PatchTerm(..) | Act::ChangePeer(..) | Act::SendDependents | Act::Delete(_))
        });
    match state.everything().find(has_trace).filter(|_| is_over) {
        Some(left) => breach(
            Law::EverythingEnds,
            "a trace is left",
            format!("{} {}: {}", left["kind"], left.name(), left["metadata"]),
        ),
        None => Ok(()),
    }
}

/// Whether a pod was created under a pin, or a Service patched, while there was no operator.
fn is_unattended(run: &Run) -> bool {
    run.outages.iter().any(|outage| {
        let is_pinned = |change: &Change| {
            change.time < outage.end
                && change.object["metadata"]["annotations"]["reselect.io/pin"].is_string()
        };
        let needs_it = |change: &Change| match change.resource {
            "pods" => change.old.is_none() && run.log.iter().any(is_pinned),
            "services" => {
                change.writer == "kubectl-patch"
                    || change.writer != "reselect" && run.log.iter().any(is_pinned)
            }
            _ => false,
        };
        let during = outage.start - Duration::from_millis(100)..outage.end;
        run.log.iter().any(|change| during.contains(&change.time) && needs_it(change))
    })
}

fn is_abandoned(run: &Run) -> bool {
    run.log.iter().any(|change| {
        let status = &change.object["status"];
        change.is_deletion
            && change.writer != "reselect"
            && status["handOverTime"].is_string()
            && status["completionTime"].is_null()
    })
}

pub fn judge(story: &Story, run: &Run) -> Held {
    let is_promised = story.is_promised(run);
    if is_promised {
        pods_keep_running(story, run)?;
        the_verdict_holds(story, run)?;
        hand_overs_go_through(story, run)?;
    }
    everything_ends(story, run)?;
    let kept = if is_promised {
        nothing_is_lost(story, run).and_then(|()| budgets_hold(story, run))
    } else {
        Ok(())
    };
    let uncured = [(is_abandoned(run), ABANDONED), (is_unattended(run), UNATTENDED)]
        .into_iter()
        .find(|(is_it, _)| *is_it);
    kept.and_then(|()| never_worse_than_without(story, run))
        .map_err(|breach| Breach { sort: uncured.map_or(breach.sort, |(_, sort)| sort), ..breach })
}
