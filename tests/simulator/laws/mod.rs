//! Holds a run against the three laws, after each of its writes.

mod ending;
mod harm;
mod loss;
mod uncured;
mod verdict;

use std::time::Duration;

use serde_json::Value;

pub use self::uncured::UNATTENDED;
use super::facts::{Fact, State, ready_endpoints};
use super::model::{Change, Read};
use super::play::Run;
use super::story::{Act, Story, Trouble, Way};
use super::user::Write;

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

    /// Whether the release's dependents come again after its rollback, and the migrations that tell of it were deleted.
    fn resends_what_nothing_remembers(&self, run: &Run) -> bool {
        let is_resent =
            |write: &Write| matches!(write, Write::Deploy(last, _) if self.dependents(1).contains(last));
        self.rolls_back
            && [Act::SendDependents, Act::DeleteMigrations].iter().all(|one| self.has_act(|act| act == one))
            && run.landed.last().is_some_and(|(_, write)| is_resent(write))
    }

    /// The webhook sees one object at a time, and so can carry only what is relabelled.
    fn is_promised(&self, run: &Run) -> bool {
        let goes_by_webhook = self.way == Way::Webhook || self.has_act(|act| *act == Act::SendDependents);
        // Dependents whose workloads are never sent are a user's own change of selector.
        let is_half_a_release = goes_by_webhook && self.way != Way::Webhook && !run.is_sent
            || self.resends_what_nothing_remembers(run);
        !self.is_meddled_with()
            && !is_half_a_release
            && run.unanswered.iter().all(|resource| *resource == "pods")
            && (self.only_relabels() || !goes_by_webhook)
    }
}

pub fn judge(story: &Story, run: &Run) -> Held {
    let is_promised = story.is_promised(run);
    if is_promised {
        verdict::pods_keep_running(story, run)?;
        verdict::the_verdict_holds(story, run)?;
        verdict::hand_overs_go_through(story, run)?;
    }
    ending::everything_ends(story, run)?;
    let kept = if is_promised {
        loss::nothing_is_lost(story, run).and_then(|()| loss::budgets_hold(story, run))
    } else {
        Ok(())
    };
    kept.and_then(|()| harm::never_worse_than_without(story, run)).map_err(|breach| Breach {
        sort: if uncured::is_unattended(run) { UNATTENDED } else { breach.sort },
        ..breach
    })
}
