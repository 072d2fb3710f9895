//! Telling a writer that keeps undoing our writes from a user who has made one change.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use super::state::Input;
use crate::api::{Contention, Reason, SelectorContention, Status, stored_time};
use crate::engine::{Blocker, Progress};
use crate::object::{Object, json, managed_fields};

/// After this many takeovers of a field, we leave it to the other writer for a while each time.
const TAKEOVERS_ALLOWED: i64 = 4;
/// A selector is always put back. After this many times the roll goes back too.
const REPAIRS_ALLOWED: i64 = 3;
const QUIET_SECONDS: i64 = 60;

fn is_recent(time: &Time, now: Timestamp) -> bool {
    now.as_second() - time.0.as_second() < QUIET_SECONDS
}

pub fn count_takeover(status: &mut Status, now: Timestamp) {
    let count = status.contention.as_ref().map_or(0, |earlier| earlier.count) + 1;
    status.contention = Some(Contention { count, last_time: stored_time(now) });
}

pub fn count_repair(status: &mut Status, culprit: String, now: Timestamp) {
    let earlier = status.selector_contention.as_ref().filter(|earlier| is_recent(&earlier.last_time, now));
    let count = earlier.map_or(0, |earlier| earlier.count) + 1;
    status.selector_contention = Some(SelectorContention { count, last_time: stored_time(now), culprit });
}

/// Who resets what, for a message.
pub fn culprit(object: &Object, pointer: &str) -> String {
    let field = json::field(pointer);
    format!("{} keeps resetting {field} of {object}", managed_fields::writer(object, pointer))
}

fn conflict(culprit: &str) -> Blocker {
    Reason::ConflictingWriter.because(format!(
        "{culprit}. Suspend it until the migration is done, or abort and use strategy InPlace."
    ))
}

impl Input<'_> {
    /// Passes unless another writer keeps undoing our writes.
    pub fn may_take_over(&self, object: &Object, pointer: &str) -> Progress {
        // The scale of each source is taken over once in any case.
        let allowed = TAKEOVERS_ALLOWED + self.spec.merge_from.len() as i64;
        match &self.status.contention {
            Some(seen) if seen.count >= allowed && is_recent(&seen.last_time, self.now) => {
                Err(conflict(&culprit(object, pointer)).into())
            }
            _ => Ok(()),
        }
    }

    pub fn fight_over_a_selector(&self) -> Option<Blocker> {
        let seen = self.status.selector_contention.as_ref()?;
        (seen.count >= REPAIRS_ALLOWED && is_recent(&seen.last_time, self.now))
            .then(|| conflict(&seen.culprit))
    }
}
