//! Picks what to do from the mode and from how far the migration has come.

use super::context::Context;
use super::handover::{fit, hold};
use super::preflight::{self, Assessment, DryRuns};
use super::protocol::{Confirms, OnPause, Step, Work};
use super::state::{Ending, Input, Note, Recording, Snapshot, Turn};
use super::{bridge, cleanup, need, rivals, siblings};
use crate::api::{Mode, Phase, Plan, Reason, StrategyType};
use crate::dependents::pin;
use crate::engine::{Blocker, Halt, Progress, View};
use crate::object::Kind;

/// What to do when there is nothing to read, write, record or wait for.
#[derive(Debug)]
pub enum Decision {
    Start(Box<Snapshot>, Plan),
    /// It could start, and its release has to know that first.
    Queue(Box<Snapshot>, Plan),
    /// Not started, because of the mode or a blocker.
    Show(Box<Assessment>),
    Pause,
    End(Ending),
}

pub fn decide(input: &Input, view: &View) -> Result<Decision, Halt<Note<Step>>> {
    if input.deleting && view.get(Kind::Namespace, input.namespace)?.is_none_or(|ns| ns.is_deleting()) {
        cleanup::drop_finalizers(view, input.token, input.spec)?;
        view.confirm("a namespace's end")?;
        return Ok(Decision::End(Ending::Abandoned));
    }
    let Some(name) = &input.status.step else {
        return Ok(if input.wants_out() { end(input, view, Ending::Undone)? } else { begin(input, view)? });
    };
    let step = Step::named(name).ok_or_else(|| unknown(name))?;
    let (on_pause, run) = match step.work() {
        Work::End(ending) => return Ok(end(input, view, ending)?),
        Work::Run(on_pause, run) => (on_pause, run),
    };
    let snapshot = input.snapshot.ok_or_else(|| unknown(name))?.as_ref().map_err(Blocker::clone)?;
    // A step that is not in this migration's list must not run.
    let next = step.after(Turn::Next, snapshot).ok_or_else(|| unknown(name))?;
    let route = |turn| step.after(turn, snapshot).unwrap_or(next);
    let outcome = advance(&Context::new(input, view, snapshot), step, on_pause, run);
    let rests_on_fresh_reads = match &outcome {
        Err(Halt::Record(Note::Go(Turn::Next)) | Halt::Write(_, Some(Note::Go(Turn::Next)))) => {
            step.confirms() != Confirms::Nothing
        }
        Err(Halt::Record(Note::Go(_))) => true,
        Err(Halt::Record(_) | Halt::Write(..)) => step.confirms() == Confirms::Everything,
        _ => false,
    };
    if rests_on_fresh_reads {
        view.confirm(step.as_str())?;
    }
    outcome.map_err(|halt| halt.map_note(|note| note.routed(route)))
}

fn unknown(step: &str) -> Blocker {
    Reason::SnapshotUnusable.because(format!(
        "status names the step {step:?} but no snapshot that this version can run it from. Run the reselect that started it."
    ))
}

fn begin(input: &Input, view: &View) -> Progress<Decision> {
    let is_cleared = siblings::is_cleared(input.status) && input.status.phase == Some(Phase::Migrating);
    if is_cleared && input.spec.mode == Mode::Run {
        siblings::await_turn(input, view)?;
    } else {
        siblings::check_release(input, view)?;
    }
    let mut assessment = preflight::assess(input, view, DryRuns::Send)?;
    let is_needless = need::is_absent(input, view, &assessment.blockers)?;
    // In place nothing moves before the last checks, so those do for a plan that no user or sibling acts on.
    let is_in_place = assessment.snapshot.iter().any(|s| s.strategy == Some(StrategyType::InPlace));
    if is_needless || !(is_in_place && assessment.blockers.is_empty() && (input.automatic || is_cleared)) {
        view.confirm("a plan")?;
    }
    if is_needless {
        return end(input, view, Ending::NotNeeded);
    }
    if input.is_due() {
        // Even if it is blocked: those dependents have no pods meanwhile.
        pin::rescue(view, input.prober(), &assessment.stranded, input.clock())?;
    }
    let may_start = input.spec.mode == Mode::Run && assessment.blockers.is_empty();
    Ok(match assessment.snapshot.take_if(|_| may_start) {
        Some(snapshot) if input.spec.release.is_some() && !is_cleared && snapshot.strategy.is_some() => {
            Decision::Queue(snapshot.into(), assessment.plan)
        }
        Some(snapshot) => Decision::Start(snapshot.into(), assessment.plan),
        None => Decision::Show(assessment.into()),
    })
}

fn end(input: &Input, view: &View, ending: Ending) -> Progress<Decision> {
    cleanup::clean_up(view, input.token).map(|()| Decision::End(ending))
}

fn advance(
    cx: &Context,
    step: Step,
    on_pause: OnPause,
    run: fn(&Context) -> Recording,
) -> Recording<Decision> {
    let may_stop = (cx.wants_out() || cx.spec.mode != Mode::Run)
        && !step.is_past_hold()
        && !step.is_undoing()
        && !(step == Step::HoldSource && hold::has_landed(cx)?);
    match on_pause {
        _ if may_stop && cx.wants_out() => Turn::Abort.take(),
        OnPause::TurnBack if may_stop => Turn::Pause.take(),
        OnPause::Rest if may_stop => {
            if step == Step::Roll {
                bridge::maintain(cx)?;
            }
            Ok(Decision::Pause)
        }
        #[cfg(test)]
        _ if crate::testing::skips(step.as_str()) => Turn::Next.take(),
        _ if step.is_in_hand_over() => fit::into_room(cx, run(cx)).and_then(|()| Turn::Next.take()),
        _ => {
            if !step.is_past_hold()
                && !step.is_undoing()
                && !matches!(step, Step::HoldSource | Step::PrepareToPause)
            {
                rivals::keep(cx)?;
            }
            run(cx).and_then(|()| Turn::Next.take())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::keys::HOLD_FINALIZER;
    use crate::migration::testing::{Story, TOKEN};

    #[test]
    fn the_mode_decides_up_to_the_hold_and_not_after_it() {
        let story = Story::in_place("app=site");
        let reserved = story.and([story.source().finalized(&[HOLD_FINALIZER]), story.set().marked(TOKEN)]);
        let held = reserved.and([story.source().finalized(&[HOLD_FINALIZER, "orphan"]).deleted()]);
        for (story, step, mode, expected) in [
            (&story, "AwaitHeldServices", "Run", "record ProveCollector"),
            (&story, "AwaitHeldServices", "Pause", "done"),
            (&story, "AwaitHeldServices", "Plan", "done"),
            (&story, "AwaitHeldServices", "Abort", "record UndoClaim"),
            (&story, "ProtectReplicaSets", "Pause", "record PrepareToPause"),
            (&story, "AwaitLastChecks", "Pause", "record PrepareToPause"),
            (&story, "ClaimSource", "Pause", "record PrepareToPause"),
            (&reserved, "HoldSource", "Pause", "record PrepareToPause"),
            (&reserved, "HoldSource", "Abort", "record UndoClaim"),
            (&reserved, "PrepareToPause", "Pause", "patch Deployment web"),
            (&story, "PrepareToPause", "Pause", "record AwaitHeldServices"),
            (&story, "PrepareToPause", "Abort", "record UndoClaim"),
            (&held, "HoldSource", "Pause", "record AwaitSourceFrozen"),
            (&held, "HoldSource", "Abort", "record AwaitSourceFrozen"),
            (&held, "PrepareToPause", "Pause", "record AwaitSourceFrozen"),
            (&held, "UndoClaim", "Abort", "record AwaitSourceFrozen"),
            (&held, "MergeHistory", "Abort", "record BridgeByHash"),
            (&story, "UndoAutoscalers", "Abort", "record UndoOwnership"),
            (&reserved, "CleanUp", "Pause", "patch ReplicaSet web-1"),
            (&story, "RelabelPods", "Run", "SnapshotUnusable"),
            (&story, "FromTheFuture", "Run", "SnapshotUnusable"),
        ] {
            let mut story = story.with_spec(json!({"mode": mode}));
            story.status.step = Some(step.into());
            let snapshot = Ok(story.snapshot.clone());
            let input = Input { snapshot: Some(&snapshot), ..story.input() };
            assert_eq!(story.cluster.outcome(|view| decide(&input, view)), expected, "{mode} at {step}");
        }
    }
}
