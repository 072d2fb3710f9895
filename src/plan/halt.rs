//! The ways in which a step stops short of its goal.

use super::snapshot::Snapshot;
use super::{Query, Write};
use crate::api::Reason;

pub type Progress<T = ()> = Result<T, Halt>;

#[derive(Debug)]
pub enum Halt {
    Read(Vec<Query>),
    Write(Batch),
    Record(Note),
    /// Kubernetes has yet to do something. The text completes "waiting for ...".
    Wait(String),
    Block(Blocker),
}

#[derive(Debug)]
pub struct Batch {
    pub writes: Vec<Write>,
    /// One at a time, stopping at the first failure, instead of all at once.
    pub in_order: bool,
    /// Recorded if every write succeeds.
    pub then: Option<Note>,
}

/// Something to remember in status.
#[derive(Debug)]
pub enum Note {
    Goto(&'static str),
    Replicas(i64),
    /// We took a field from another writer.
    Contended,
    Snapshot(Box<Snapshot>),
}

/// Something only the user can cure. The message names the object and the cure.
#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    pub reason: Reason,
    pub message: String,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Blocker {
        Blocker { reason: self, message: message.into() }
    }
}

impl From<Blocker> for Halt {
    fn from(blocker: Blocker) -> Self {
        Halt::Block(blocker)
    }
}

/// Passes once there is nothing left to write.
pub fn apply(writes: impl IntoIterator<Item = Write>) -> Progress {
    apply_then(writes, None)
}

pub fn apply_then(writes: impl IntoIterator<Item = Write>, then: Option<Note>) -> Progress {
    let writes: Vec<_> = writes.into_iter().collect();
    if writes.is_empty() { Ok(()) } else { Err(Halt::Write(Batch { writes, in_order: false, then })) }
}

/// Passes once the evidence is in.
pub fn until(holds: bool, what: impl FnOnce() -> String) -> Progress {
    if holds { Ok(()) } else { Err(Halt::Wait(what())) }
}
