//! Picks the step to run from the mode and from how far the migration has come.

use k8s_openapi::jiff::Timestamp;

use super::context::Context;
use super::handover::hold;
use super::protocol::{self, Reach};
use super::snapshot::Snapshot;
use super::{Blocker, Halt, Note, Progress, View, bridge, cleanup, preflight};
use crate::api::{Mode, Plan, Reason, Spec, Status};
use crate::object::Kind;

/// One migration, as it stands.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub namespace: &'a str,
    pub token: &'a str,
    pub spec: &'a Spec,
    pub status: &'a Status,
    /// `None` until the migration has started.
    pub snapshot: Option<&'a Result<Snapshot, Blocker>>,
    pub deleting: bool,
    /// Whether the webhook made this migration.
    pub automatic: bool,
    pub now: Timestamp,
}

/// What to do when there is nothing to read, write or wait for.
#[derive(Debug)]
pub enum Decision {
    Start(Box<Snapshot>, Plan),
    Rest(Rest),
    End(Ending),
}

#[derive(Debug)]
pub enum Rest {
    /// Not started, because of the mode or a blocker.
    Assessed(Box<preflight::Assessment>),
    Paused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Complete,
    Undone,
    /// Someone else deleted a successor or took its name.
    Abandoned,
}

impl<'a> Input<'a> {
    /// Whether it was aborted or deleted.
    pub fn wants_out(&self) -> bool {
        self.deleting || self.spec.mode == Mode::Abort
    }

    pub(super) fn context(&self, view: &'a View, snapshot: &'a Snapshot) -> Context<'a> {
        Context { input: *self, view, snapshot }
    }
}

fn goto(step: &'static str) -> Progress<Decision> {
    Err(Halt::Record(Note::Goto(step)))
}

pub fn decide(input: &Input, view: &View) -> Progress<Decision> {
    if input.deleting && view.get(Kind::Namespace, input.namespace)?.is_none_or(|ns| ns.is_deleting()) {
        cleanup::let_go(view, input.token, input.spec)?;
        return Ok(Decision::End(Ending::Abandoned));
    }
    let ending = match input.status.step.as_deref() {
        None if input.wants_out() => Ending::Undone,
        None => return begin(input, view),
        Some(protocol::CLEAN_UP) => Ending::Complete,
        Some(protocol::UNDONE) => Ending::Undone,
        Some(protocol::ABANDONED) => Ending::Abandoned,
        Some(name) => return run(input, view, name),
    };
    cleanup::clean_up(view, input.token)?;
    Ok(Decision::End(ending))
}

fn begin(input: &Input, view: &View) -> Progress<Decision> {
    let mut assessment = preflight::assess(input, view, preflight::DryRuns::Send)?;
    let may_start = input.spec.mode == Mode::Run && assessment.blockers.is_empty();
    Ok(match assessment.snapshot.take_if(|_| may_start) {
        Some(snapshot) => Decision::Start(snapshot.into(), assessment.plan),
        None => Decision::Rest(Rest::Assessed(assessment.into())),
    })
}

fn run(input: &Input, view: &View, name: &str) -> Progress<Decision> {
    let (Some(step), Some(snapshot)) = (protocol::find(name), input.snapshot) else {
        let message = format!(
            "status names the step {name:?} but no snapshot that this version can run it from. Run the reselect that started it."
        );
        return Err(Reason::SnapshotUnusable.because(message).into());
    };
    let snapshot = snapshot.as_ref().map_err(Blocker::clone)?;
    let cx = input.context(view, snapshot);
    if cx.wants_out()
        && step.reach != Reach::Committed
        && !(name == protocol::HOLD && hold::is_committed(&cx)?)
    {
        return goto(protocol::FIRST_UNDO);
    }
    if input.spec.mode != Mode::Run && step.reach == Reach::Open {
        if name == protocol::ROLL {
            bridge::maintain(&cx)?;
        }
        return Ok(Decision::Rest(Rest::Paused));
    }
    (step.run)(&cx)?;
    goto(protocol::after(name, snapshot))
}
