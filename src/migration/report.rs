//! Turns the state of a migration into its phase and conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::guard;
use super::preflight::MOST_LISTED;
use super::protocol::{Step, Work};
use super::state::{Ending, Input, Snapshot};
use crate::api::{
    Before, COMPLETE, Guard, GuardedLabels, Mode, Phase, RECONCILING, Reason, STALLED, Shard, Status, Wish,
    stored_time,
};
use crate::dependents::kinds::Scaler;
use crate::engine::Blocker;

/// The API server refuses a condition with a message of over 32 KiB.
pub(super) const LONGEST_MESSAGE: usize = 4096;
/// The reason that stands in for a step before there is one.
const NOT_STARTED: &str = "Preflight";

pub enum State<'a> {
    Working,
    Waiting(&'a str),
    Blocked(&'a Blocker),
    Planned,
    Paused,
    Ended(Ending),
}

/// Seconds left until the progress deadline; 0 or less once it has passed.
pub fn seconds_left(input: &Input) -> i64 {
    let since = input.status.last_progress_time.as_ref().map_or(input.now, |time| time.0);
    // The stored time was rounded down.
    i64::from(input.spec.progress_deadline_seconds) + 1 - (input.now.as_second() - since.as_second())
}

fn suspended_autoscalers(input: &Input) -> Vec<String> {
    let (Some(step), Some(Ok(snapshot))) = (Step::of(input.status), input.snapshot) else {
        return Vec::from_iter(
            input.status.suspended_autoscalers.iter().filter(|_| input.status.snapshot.is_some()).cloned(),
        );
    };
    let frozen = snapshot.dependents.iter().map(|dependent| &dependent.identity).filter(|identity| {
        step.has_frozen(snapshot)
            && Scaler::of(identity.kind).is_some_and(|scaler| scaler.reference.freeze.is_some())
    });
    frozen.take(MOST_LISTED).map(|identity| format!("{} {}", identity.kind, identity.name)).collect()
}

fn ending(input: &Input, ending: Ending) -> (Phase, &'static str, String) {
    let workload = &input.spec.workload_ref;
    let names: Vec<_> = input.status.targets.iter().map(|target| target.name.as_str()).collect();
    let outcome = match names.as_slice() {
        [only] if !input.spec.merge_from.is_empty() => {
            format!("{} Deployments are now {only}", input.spec.sources().count())
        }
        [only] if *only != workload.name => format!("{workload} is now {only}"),
        [_, _, ..] => format!("{workload} is now {} shards", names.len()),
        _ if !input.status.growing_claims.is_empty() => {
            format!(
                "{workload} is changed, and the storage driver has yet to grow {}",
                input.status.growing_claims.join(", ")
            )
        }
        _ if input.spec.stateful_set.is_some() => format!("{workload} is changed"),
        _ => format!("{workload} has the new selector"),
    };
    match ending {
        Ending::Complete if input.status.strategy.is_none() => {
            let rest =
                if input.spec.stateful_set.is_some() { "nothing to re-create" } else { "nothing to do" };
            (Phase::Complete, "AlreadyMigrated", format!("{rest}: {outcome}"))
        }
        Ending::Complete if input.wants_out() => (
            Phase::Complete,
            "FinishedForward",
            format!(
                "the abort came after the old workload was deleted, so the migration was finished: {outcome}"
            ),
        ),
        Ending::Complete => (Phase::Complete, "Migrated", outcome),
        Ending::NotNeeded => (
            Phase::Complete,
            "NotNeeded",
            format!("nothing to do: {workload} does not exist here, or has another selector than spec.from"),
        ),
        Ending::Undone => {
            let cause = input.status.abort_cause.as_ref().map(|cause| format!(" by onDeadline: {cause}"));
            (
                Phase::Aborted,
                "Aborted",
                format!("the migration of {workload} was undone{}", cause.unwrap_or_default()),
            )
        }
        Ending::Abandoned => (
            Phase::Aborted,
            "Abandoned",
            format!(
                "someone else deleted or replaced {workload} after it had got its new selector; `reselect orphans` shows any pods left without a controller"
            ),
        ),
    }
}

/// Before the start, and once the snapshot is gone, it stays as status has it.
fn present_guard(input: &Input, state: &State) -> Option<Guard> {
    // The webhook tells a rollback from a stale write better, and a deleted workload may return with any labels.
    if input.automatic
        || matches!(state, State::Blocked(blocker) if blocker.reason == Reason::WorkloadDeleted)
    {
        return None;
    }
    let pods = match Step::of(input.status).map(|step| (step, step.work())) {
        Some((_, Work::End(Ending::Undone | Ending::Abandoned))) => return None,
        Some((step, _)) if step.is_past_hold() && !step.is_in_hand_over() => Some(GuardedLabels::New),
        Some(_) => Some(GuardedLabels::Both),
        None => None,
    };
    match (pods, input.snapshot) {
        (Some(pods), Some(Ok(snapshot))) => guard::of(snapshot, pods),
        _ => input.status.guard.clone(),
    }
}

fn before(input: &Input, snapshot: &Snapshot) -> Before {
    let edited = snapshot.dependents.iter().flat_map(|dependent| {
        dependent.edits.iter().map(|edit| Wish {
            resource: dependent.identity.kind.resource(),
            name: dependent.identity.name.clone(),
            pointer: edit.pointer.clone(),
            from: edit.original.to_string(),
            to: edit.last.to_string(),
            ..Wish::default()
        })
    });
    let pinned = input.spec.release.iter().flat_map(|release| &release.wishes).filter(|wish| wish.pinned);
    let shards = snapshot.sources().enumerate().filter_map(|(index, source)| {
        let labels = snapshot.change(index, snapshot.targets.first()?).old;
        Some(Shard { labels, ..Shard::from(source) })
    });
    let mut shards = Vec::from_iter(shards.chain(snapshot.untouched().iter().cloned()));
    shards.retain(|_| snapshot.merges() || snapshot.targets.len() > 1);
    shards.sort_by_key(|shard| input.spec.sources().position(|name| *name == shard.name));
    Before {
        shards,
        selector: snapshot.source.selector().to_string(),
        dependents: edited.chain(pinned.cloned()).collect(),
        stateful_set: snapshot.stateful_set.as_ref().and_then(|change| change.inverse(&snapshot.source)),
    }
}

/// The status that says so.
pub fn describe(input: &Input, generation: i64, state: &State) -> Status {
    let (name, step) = (input.status.step.as_deref().unwrap_or(NOT_STARTED), Step::of(input.status));
    let undoing = step.is_some_and(Step::is_undoing);
    let too_late = match step {
        Some(step) if step.is_past_hold() && !step.is_ending() && input.wants_out() => {
            "; it is too late to abort, so the migration is finishing forward"
        }
        _ => "",
    };
    let active = if undoing { Phase::Aborting } else { Phase::Migrating };
    let overdue = Reason::ProgressDeadlineExceeded.as_str();
    let (phase, reason, message) = match state {
        State::Working => (active, name, format!("{}{too_late}", step.unwrap_or(Step::CleanUp).summary())),
        State::Waiting(what)
            if input.status.phase == Some(Phase::Paused) && input.spec.mode == Mode::Pause =>
        {
            (Phase::Paused, "Paused", format!("waiting for {what}"))
        }
        State::Waiting(what) if seconds_left(input) <= 0 => {
            let cure = if input.status.hand_over_time.is_none() && !undoing {
                ", unless you set mode to Abort"
            } else {
                ""
            };
            let deadline = input.spec.progress_deadline_seconds;
            (
                Phase::Blocked,
                overdue,
                format!(
                    "no progress for {deadline}s, waiting for {what}. The running pods keep serving, and the migration goes on when that wait is over{cure}{too_late}"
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
    let suspended = if matches!(state, State::Ended(_)) { Vec::new() } else { suspended_autoscalers(input) };
    let mut message: String = message.chars().take(LONGEST_MESSAGE).collect();
    if let Some(first) = suspended.first().filter(|_| matches!(phase, Phase::Blocked | Phase::Paused)) {
        let more =
            if suspended.len() > 1 { format!(" and {} more are", suspended.len() - 1) } else { " is".into() };
        message = format!(
            "{}. Meanwhile {first}{more} suspended, so the size is fixed. For more pods, run `kubectl scale -n {} deployment/{} --replicas=TOTAL`",
            message.trim_end_matches('.'),
            input.namespace,
            input.spec.workload_ref.name
        );
    }
    let stalled = phase == Phase::Blocked || matches!(state, State::Blocked(_));
    let condition = |kind: &str, is_true: bool| {
        let status = if is_true { "True" } else { "False" };
        let unchanged = input.status.condition(kind).filter(|earlier| earlier.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: if is_true || kind == COMPLETE { message.clone() } else { String::new() },
            observed_generation: Some(generation),
            last_transition_time: unchanged
                .map_or(stored_time(input.now), |earlier| earlier.last_transition_time.clone()),
        }
    };
    let mut status = input.status.clone();
    status.conditions = vec![
        condition(COMPLETE, phase == Phase::Complete),
        condition(RECONCILING, phase == active),
        condition(STALLED, stalled),
    ];
    // One that has not started, and is not to, is neither migrating nor planned yet.
    let is_idle = phase == Phase::Migrating && input.status.step.is_none() && input.spec.mode != Mode::Run;
    status.phase = (!is_idle).then_some(phase);
    status.observed_generation = Some(generation);
    status.suspended_autoscalers = suspended;
    status.guard = present_guard(input, state);
    if let (Some(Step::CleanUp), Some(Ok(snapshot))) = (step, input.snapshot) {
        status.before = snapshot.strategy.map(|_| before(input, snapshot));
        status.growing_claims = snapshot.growing_claims.clone();
    }
    if let State::Ended(_) = state {
        (status.guard, status.selector_contention) = (None, None);
        status.completion_time = Some(stored_time(input.now));
        (status.step, status.snapshot, status.contention) = (None, None, None);
    }
    status
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::migration::testing::{Story, service};

    #[test]
    fn a_wait_shows_with_its_step_and_stalls_at_the_deadline() {
        use Phase::{Aborting, Blocked, Migrating};
        for (mode, step, idle, phase, reason, says) in [
            ("Run", Some("Roll"), 600, Some(Migrating), "Roll", "waiting for pods"),
            ("Run", Some("Roll"), 601, Some(Blocked), "ProgressDeadlineExceeded", "no progress for 600s"),
            ("Abort", Some("UndoRoll"), 0, Some(Aborting), "UndoRoll", "waiting for pods"),
            ("Abort", Some("Swap"), 0, Some(Migrating), "Swap", "finishing forward"),
            ("Run", None, 0, Some(Migrating), "Preflight", "waiting for pods"),
            ("Pause", Some("Roll"), 601, Some(Phase::Paused), "Paused", "waiting for pods"),
            ("Plan", None, 0, None, "Preflight", "waiting for pods"),
            ("Run", None, 601, Some(Blocked), "ProgressDeadlineExceeded", "waiting for pods"),
        ] {
            let mut story = Story::rolling("app=site").with_spec(json!({"mode": mode}));
            story.status.step = step.map(Into::into);
            story.status.phase = Some(if mode == "Plan" { Phase::Planned } else { Phase::Paused });
            story.status.last_progress_time = Some(stored_time(Timestamp::from_second(-idle).unwrap()));
            let status = describe(&story.input(), 1, &State::Waiting("pods"));
            let news = status.condition(COMPLETE).unwrap();
            assert_eq!(
                (status.phase, news.reason.as_str(), status.stalled().is_some()),
                (phase, reason, phase == Some(Blocked))
            );
            assert!(news.message.contains(says), "{}", news.message);
        }
    }

    #[test]
    fn the_guard_covers_every_dependent_until_the_migration_ends() {
        use GuardedLabels::{Both, New};
        let others = [service("hashed", "pod-template-hash=1"), service("db", "app=db")];
        let story = Story::in_place("app=site").and(others).started();
        for (step, expected) in [
            ("HoldSource", Some((Both, "Service/hashed Service/web"))),
            ("UndoDependents", Some((Both, "Service/hashed Service/web"))),
            ("AwaitDependents", Some((New, "Service/hashed Service/web"))),
            ("CleanUp", Some((New, "Service/hashed Service/web"))),
            ("UndoCleanUp", None),
            ("AbandonCleanUp", None),
        ] {
            let (mut story, snapshot) = (story.clone(), Ok(story.snapshot.clone()));
            story.status.step = Some(step.into());
            let guard = present_guard(&Input { snapshot: Some(&snapshot), ..story.input() }, &State::Working);
            let found = guard.map(|guard| (guard.pods, guard.dependents.join(" ")));
            assert_eq!(found, expected.map(|(pods, uids)| (pods, uids.into())), "{step}");
        }
    }
}
