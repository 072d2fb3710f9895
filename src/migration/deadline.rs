//! `onDeadline: Abort`.

use super::context::Context;
use super::protocol::Step;
use super::report::{LONGEST_MESSAGE, State, seconds_left};
use super::state::Input;
use crate::api::{Mode, OnDeadline};
use crate::engine::{Progress, View};

/// Why the deadline now aborts the migration, if it does.
pub fn abort_cause(input: &Input, view: &View, state: &State) -> Progress<Option<String>> {
    let can_turn_back = Step::of(input.status)
        .is_some_and(|step| !step.is_past_hold() && !step.is_undoing() && !step.is_ending());
    let is_asked_for =
        input.spec.on_deadline == OnDeadline::Abort && input.spec.mode == Mode::Run && !input.wants_out();
    let cause = match state {
        State::Waiting(what) => format!("waiting for {what}"),
        State::Blocked(blocker) => blocker.message.clone(),
        _ => return Ok(None),
    };
    let (Some(Ok(snapshot)), true) =
        (input.snapshot, can_turn_back && is_asked_for && seconds_left(input) <= 0)
    else {
        return Ok(None);
    };
    // With a source gone, the replacement has the only pods.
    let sources = Context::new(input, view, snapshot).standing_sources()?;
    let cause = format!("no progress for {}s, {cause}", input.spec.progress_deadline_seconds);
    Ok((sources.len() == snapshot.sources().count())
        .then(|| cause.chars().take(LONGEST_MESSAGE / 2).collect()))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::api::{Reason, stored_time};
    use crate::migration::testing::Story;

    #[test]
    fn the_deadline_aborts_only_where_that_loses_no_pod() {
        let quota = Reason::QuotaExceeded.because("why");
        let (waiting, abort) = (State::Waiting("pods"), json!({"onDeadline": "Abort"}));
        for (spec, step, idle, state, aborts) in [
            (&abort, Some("Roll"), 601, &waiting, true),
            (&abort, Some("Roll"), 600, &waiting, false),
            (&json!({}), Some("Roll"), 601, &waiting, false),
            (&json!({"onDeadline": "Abort", "mode": "Pause"}), Some("Roll"), 601, &waiting, false),
            (&abort, Some("Roll"), 601, &State::Blocked(&quota), true),
            (&abort, Some("Swap"), 601, &waiting, false),
            (&abort, None, 601, &waiting, false),
        ] {
            let mut story = Story::rolling("app=site").with_spec(spec.clone());
            story.status.step = step.map(Into::into);
            story.status.last_progress_time = Some(stored_time(Timestamp::from_second(-idle).unwrap()));
            let would_abort = |story: &Story, snapshot| {
                let input = Input { snapshot: Some(&snapshot), ..story.input() };
                story.cluster.run(|view| abort_cause(&input, view, state)).unwrap().is_some()
            };
            let snapshot = Ok(story.snapshot.clone());
            assert_eq!(would_abort(&story, snapshot.clone()), aborts, "{spec} at {step:?}");
            assert!(!would_abort(&story.and([story.source().deleted()]), snapshot));
            assert!(!would_abort(&story, Err(quota.clone())));
        }
    }
}
