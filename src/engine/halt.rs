//! The ways in which a step stops short of its goal.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::request::{Query, Refusal};
use super::write::{Batch, Write};
use crate::api::Reason;

pub type Progress<T = ()> = Result<T, Halt>;

/// `N` is a note: something that the step wants remembered. Most steps have none.
#[derive(Debug)]
pub enum Halt<N = Infallible> {
    Read(Vec<Query>),
    /// What has come from a mirror is to be read from the API server.
    Confirm,
    /// The note is recorded if every write succeeds.
    Write(Batch, Option<N>),
    Record(N),
    /// Kubernetes has yet to do something. The text completes "waiting for ...".
    Wait(String),
    /// The same, where only time can tell.
    Sleep(String, Duration),
    Block(Blocker),
}

impl<N> Halt<N> {
    pub fn map_note<M>(self, convert: impl FnOnce(N) -> M) -> Halt<M> {
        match self {
            Halt::Read(queries) => Halt::Read(queries),
            Halt::Confirm => Halt::Confirm,
            Halt::Write(batch, then) => Halt::Write(batch, then.map(convert)),
            Halt::Record(note) => Halt::Record(convert(note)),
            Halt::Wait(what) => Halt::Wait(what),
            Halt::Sleep(what, time) => Halt::Sleep(what, time),
            Halt::Block(blocker) => Halt::Block(blocker),
        }
    }
}

/// Marks a type of note. A step that has notes can then call, with `?`, one that has none.
pub trait Notable {}

impl<N: Notable> From<Halt> for Halt<N> {
    fn from(halt: Halt) -> Self {
        halt.map_note(|never| match never {})
    }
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

impl Refusal {
    pub fn blocker(&self, attempt: &str) -> Blocker {
        let (reason, cure) = if self.message.contains("exceeded quota") {
            (Reason::QuotaExceeded, "Raise that ResourceQuota")
        } else {
            (Reason::RequestRefused, "Allow it in the RBAC or admission policy that refused it")
        };
        reason.because(format!("the API server refuses to {attempt}: {}. {cure}.", self.message))
    }

    pub fn of(&self, write: &Write) -> Blocker {
        let mut blocker = self.blocker(&write.to_string());
        if write.creates_a_temporary_object() && blocker.reason == Reason::RequestRefused {
            blocker.message += " If it lacks a label, give that in spec.temporaryLabels, or for automatic mode in the operator's --temporary-labels.";
        }
        blocker
    }
}

impl<N> From<Blocker> for Halt<N> {
    fn from(blocker: Blocker) -> Self {
        Halt::Block(blocker)
    }
}

/// Passes once there is nothing left to write.
pub fn apply(writes: impl IntoIterator<Item = Write>) -> Progress {
    apply_then(writes, None)
}

pub fn apply_then<N>(writes: impl IntoIterator<Item = Write>, then: Option<N>) -> Result<(), Halt<N>> {
    let writes: Vec<_> = writes.into_iter().collect();
    if writes.is_empty() { Ok(()) } else { Err(Halt::Write(Batch { writes, in_order: false }, then)) }
}

/// Takes parts that don't depend on each other at once, so that many objects cost no more rounds than one.
pub fn together<T>(parts: impl IntoIterator<Item = Progress<T>>) -> Progress<Vec<T>> {
    let (mut done, mut reads, mut writes, mut other) = (Vec::new(), Vec::new(), Vec::new(), None);
    for part in parts {
        match part {
            Ok(result) => done.push(result),
            Err(Halt::Read(queries)) => reads.extend(queries),
            Err(Halt::Write(batch, _)) if !batch.in_order => writes.extend(batch.writes),
            Err(halt) => other = other.or(Some(halt)),
        }
    }
    if !reads.is_empty() {
        let mut seen = HashSet::new();
        reads.retain(|query| seen.insert(query.clone()));
        return Err(Halt::Read(reads));
    }
    apply(writes)?;
    other.map_or(Ok(done), Err)
}

/// Passes once the evidence is in.
pub fn until(is_in: bool, what: impl FnOnce() -> String) -> Progress {
    match (!is_in).then(what) {
        #[cfg(test)]
        Some(what) if crate::testing::skips_wait(&what) => Ok(()),
        Some(what) => Err(Halt::Wait(what)),
        None => Ok(()),
    }
}

/// Whether a wait is over, for a step that goes on either way.
pub fn has_passed(wait: Progress) -> Progress<bool> {
    match wait {
        Err(Halt::Wait(_) | Halt::Sleep(..)) => Ok(false),
        other => other.map(|()| true),
    }
}

/// Passes once that millisecond has come.
pub fn until_time(millisecond: i64, now: Timestamp, what: impl FnOnce() -> String) -> Progress {
    match u64::try_from(millisecond.saturating_sub(now.as_millisecond())).unwrap_or_default() {
        0 => Ok(()),
        left => Err(Halt::Sleep(what(), Duration::from_millis(left))),
    }
}
