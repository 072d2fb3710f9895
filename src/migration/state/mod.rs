//! What a migration remembers: its status, and its snapshot.

mod snapshot;
pub mod stored;

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

pub use self::snapshot::{Merge, Snapshot, Target};
use crate::api::{Mode, Spec, Status};
use crate::dependents::evidence::Prober;
use crate::dependents::pin::{Clock, Timing};
use crate::engine::{Blocker, Halt, Notable, Write, apply_then, clock};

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
    /// The second in which it was created, if a tool would create it again.
    pub tracked_since: Option<i64>,
    /// The second in which the rights of whoever wrote the spec were checked.
    pub vetted: i64,
    pub now: Timestamp,
    pub timing: Timing,
}

impl<'a> Input<'a> {
    /// For a migration that doesn't exist.
    pub fn preview(namespace: &'a str, spec: &'a Spec, status: &'a Status) -> Self {
        Self {
            namespace,
            token: "plan",
            spec,
            status,
            snapshot: None,
            deleting: false,
            automatic: false,
            tracked_since: None,
            vetted: i64::MAX,
            now: clock::now(),
            timing: Timing::DEFAULT,
        }
    }

    pub fn clock(&self) -> Clock {
        Clock { now: self.now, timing: self.timing }
    }

    pub fn prober(&self) -> Prober<'a> {
        Prober { token: self.token, labels: &self.spec.temporary_labels, occasion: "" }
    }

    /// Whether one that has not started is to look after its dependents meanwhile.
    pub fn is_due(&self) -> bool {
        self.spec.mode == Mode::Run || self.spec.mode == Mode::Pause && self.status.guard.is_some()
    }

    /// Whether the user's manifests are to be applied next. A split may have labels that they will never have.
    pub fn manifests_follow(&self) -> bool {
        let is_for_git = self.spec.from.is_some() || self.tracked_since.is_some();
        self.automatic || self.spec.release.is_some() || is_for_git && self.spec.targets.is_empty()
    }

    /// Whether it was aborted or deleted.
    pub fn wants_out(&self) -> bool {
        self.deleting || self.spec.mode == Mode::Abort || self.status.abort_cause.is_some()
    }
}

/// The result of a step that may have something to remember.
pub type Recording<T = ()> = Result<T, Halt<Note>>;

/// Something to remember. A step says which [`Turn`] it takes, and the protocol makes a step of that.
#[derive(Debug)]
pub enum Note<To = Turn> {
    Go(To),
    Replicas(i64),
    SourceReplicas(BTreeMap<String, i64>),
    /// We took a field from another writer.
    Contended,
    /// We put a dependent back on the pods. The text says who took it off.
    SelectorContended(String),
    Snapshot(Box<Snapshot>),
}

impl<To> Notable for Note<To> {}

impl Note {
    pub fn routed<To>(self, route: impl FnOnce(Turn) -> To) -> Note<To> {
        match self {
            Note::Go(turn) => Note::Go(route(turn)),
            Note::Replicas(total) => Note::Replicas(total),
            Note::SourceReplicas(each) => Note::SourceReplicas(each),
            Note::Contended => Note::Contended,
            Note::SelectorContended(culprit) => Note::SelectorContended(culprit),
            Note::Snapshot(snapshot) => Note::Snapshot(snapshot),
        }
    }
}

/// Why a step ends. No step names another, so the lists alone give the order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    /// Its goal is met.
    Next,
    Abort,
    Pause,
    /// The source can't be deleted safely yet.
    NotYet,
    /// Our delete of the source has landed after all.
    SourceHeld,
    /// Someone else deleted a successor or took its name.
    SuccessorLost,
}

impl Turn {
    pub fn take<T>(self) -> Recording<T> {
        Err(Halt::Record(Note::Go(self)))
    }
}

/// For a step's last writes, where their success says all that another look would.
pub fn end_with(writes: impl IntoIterator<Item = Write>) -> Recording {
    apply_then(writes, Some(Note::Go(Turn::Next)))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Complete,
    NotNeeded,
    Undone,
    Abandoned,
}
