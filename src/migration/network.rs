//! The steps that wait for the network plugin before a policy is switched.

use super::context::Context;
use super::selectors::survey;
use crate::dependents::edits::Dependent;
use crate::engine::{Progress, has_passed, until_time};
use crate::object::Identity;

/// A network plugin sees a label later than the API server does, and gives no evidence.
fn await_network(cx: &Context) -> Progress {
    let delay = i64::try_from(cx.timing.network.as_secs()).unwrap_or_default();
    // That is when this step began, rounded down.
    let began = cx.status.last_progress_time.as_ref().map_or(0, |time| time.0.as_second() + 1);
    let end = if delay == 0 { 0 } else { (began + delay).saturating_mul(1000) };
    until_time(end, cx.now, || "the network plugin to see the pods' labels".into())
}

fn policies<'a>(cx: &Context<'a>) -> impl Iterator<Item = &'a Identity> + Clone {
    cx.snapshot.dependents.iter().filter(|one| one.is_seen_by_the_network()).map(|one| &one.identity)
}

/// A policy that has got the new labels meanwhile lacks the pods for as long as this waits. One that has gone may be back
/// in a moment.
fn await_network_if(cx: &Context, is_any_to_move: bool) -> Progress {
    let is_needed = is_any_to_move || cx.view.find_all(policies(cx))?.len() < policies(cx).count();
    if is_needed { await_network(cx) } else { Ok(()) }
}

pub fn await_on_bridge(cx: &Context) -> Progress {
    if has_passed(await_network(cx))? {
        return Ok(());
    }
    await_network_if(cx, survey(cx)?.edits.iter().any(Dependent::is_seen_by_the_network))
}

pub fn await_on_labels(cx: &Context) -> Progress {
    let exits = cx.bridge().exits(|edit| &edit.last)?;
    let is_to_move =
        |policy: &Identity| exits.iter().any(|exit| exit.kind == policy.kind && exit.name == policy.name);
    await_network_if(cx, policies(cx).any(is_to_move))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;
    use crate::api::stored_time;
    use crate::migration::testing::Story;

    #[test]
    fn a_policy_waits_for_the_network_from_the_end_of_the_second_in_which_the_step_began() {
        for (ago, expected) in [(0, "sleep 7s"), (6, "sleep 1s"), (7, "done")] {
            let mut story = Story::in_place("app=site");
            story.status.last_progress_time = Some(stored_time(Timestamp::from_second(-ago).unwrap()));
            assert_eq!(story.outcome(await_network), expected);
        }
    }
}
