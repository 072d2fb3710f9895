//! Turns the state of a migration into its phase and conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use crate::api::{COMPLETE, Mode, Phase, RECONCILING, Reason, STALLED, Status};
use crate::plan::protocol::{self, Reach};
use crate::plan::{Blocker, Ending, Input};

/// The API server refuses a condition with a message of over 32 KiB.
const LONGEST_MESSAGE: usize = 4096;

pub enum State<'a> {
    Working,
    Waiting(&'a str),
    Blocked(&'a Blocker),
    Planned,
    Paused,
    Ended(Ending),
}

/// Stored times have whole seconds. With finer ones, status would never equal what was read back.
pub fn time(now: Timestamp) -> Time {
    Time(Timestamp::from_second(now.as_second()).unwrap_or(now))
}

/// Seconds left until the progress deadline; 0 or less once it has passed.
pub fn seconds_left(input: &Input) -> i64 {
    let since = input.status.last_progress_time.as_ref().map_or(input.now, |time| time.0);
    // The stored time was rounded down.
    i64::from(input.spec.progress_deadline_seconds) + 1 - (input.now.as_second() - since.as_second())
}

fn ending(input: &Input, ending: Ending) -> (Phase, &'static str, String) {
    let workload = &input.spec.workload_ref;
    let names: Vec<_> = input.status.targets.iter().map(|target| target.name.as_str()).collect();
    let outcome = match names.as_slice() {
        [only] if *only != workload.name => format!("{workload} is now {only}"),
        [_, _, ..] => format!("{workload} is now {} shards", names.len()),
        _ => format!("{workload} has the new selector"),
    };
    match ending {
        Ending::Complete if input.status.strategy.is_none() => {
            (Phase::Complete, "AlreadyMigrated", format!("nothing to do: {outcome}"))
        }
        Ending::Complete if input.wants_out() => (
            Phase::Complete,
            "FinishedForward",
            format!("the abort came after the source was deleted, so the migration was finished: {outcome}"),
        ),
        Ending::Complete => (Phase::Complete, "Migrated", outcome),
        Ending::Undone => (Phase::Aborted, "Aborted", format!("the migration of {workload} was undone")),
        Ending::Abandoned => (
            Phase::Aborted,
            "Abandoned",
            format!(
                "someone else deleted or replaced the successor of {workload}; `reselect orphans` shows any pods left without a controller"
            ),
        ),
    }
}

/// The status that says so.
pub fn describe(input: &Input, generation: i64, state: &State) -> Status {
    let name = input.status.step.as_deref().unwrap_or(protocol::CLEAN_UP);
    let step = protocol::find(name);
    let undoing = protocol::is_undoing(name);
    let too_late = match step.map(|step| step.reach) {
        Some(Reach::Committed) if !undoing && input.wants_out() => {
            "; the source is already deleted, so the migration is finishing forward"
        }
        _ => "",
    };
    let active = if undoing { Phase::Aborting } else { Phase::Migrating };
    let overdue = Reason::ProgressDeadlineExceeded.as_str();
    let (phase, reason, message) = match state {
        State::Working => (
            active,
            name,
            format!("{}{too_late}", step.map_or("remove what is left of the migration", |s| s.summary)),
        ),
        State::Waiting(what) if seconds_left(input) <= 0 => {
            let cure =
                if input.status.hand_over_time.is_none() && !undoing { ", or set mode to Abort" } else { "" };
            let deadline = input.spec.progress_deadline_seconds;
            (
                Phase::Blocked,
                overdue,
                format!(
                    "no progress for {deadline}s, waiting for {what}. Capacity is kept; see to that{cure}{too_late}"
                ),
            )
        }
        State::Waiting(what) => (active, name, format!("waiting for {what}{too_late}")),
        State::Blocked(blocker) => {
            let planning = input.spec.mode == Mode::Plan && input.status.step.is_none();
            (
                if planning { Phase::Planned } else { Phase::Blocked },
                blocker.reason.as_str(),
                format!("{}{too_late}", blocker.message),
            )
        }
        State::Planned => {
            (Phase::Planned, "Planned", "nothing was changed; read status.plan, then set mode to Run".into())
        }
        State::Paused => (Phase::Paused, "Paused", "set mode to Run to go on, or to Abort to undo".into()),
        State::Ended(how) => ending(input, *how),
    };
    let message: String = message.chars().take(LONGEST_MESSAGE).collect();
    let stalled = phase == Phase::Blocked || matches!(state, State::Blocked(_));
    let condition = |kind: &str, holds: bool| {
        let status = if holds { "True" } else { "False" };
        let unchanged = input.status.condition(kind).filter(|earlier| earlier.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: if holds || kind == COMPLETE { message.clone() } else { String::new() },
            observed_generation: Some(generation),
            last_transition_time: unchanged
                .map_or(time(input.now), |earlier| earlier.last_transition_time.clone()),
        }
    };
    let mut status = input.status.clone();
    status.conditions = vec![
        condition(COMPLETE, phase == Phase::Complete),
        condition(RECONCILING, phase == active),
        condition(STALLED, stalled),
    ];
    status.phase = Some(phase);
    status.observed_generation = Some(generation);
    if matches!(state, State::Ended(_)) {
        status.completion_time = Some(time(input.now));
        (status.step, status.snapshot, status.contention) = (None, None, None);
    }
    status
}
