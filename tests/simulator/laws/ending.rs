//! Once the troubles have stopped, everything comes to an end.

use serde_json::Value;

use super::{Held, Law, breach, replay};
use crate::simulator::model::Read;
use crate::simulator::play::{Outcome, Run};
use crate::simulator::story::{Act, Story, Way};

pub fn everything_ends(story: &Story, run: &Run) -> Held {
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
