//! When a call has to be answered. If we deny an update and the object has changed meanwhile, the API
//! server calls again for the same request. A second full wait would run past the 34 s that it gives a
//! request, and the client would get a bare timeout instead of our reason.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// Nothing in a call names its request, so one that follows a denial this closely counts as the same.
const SAME_REQUEST: Duration = Duration::from_secs(1);
/// Longer than that, so that a client's own retry gets a full wait.
pub(super) const RETRY_AFTER: Duration = Duration::from_secs(2);
/// Enough to look at the migration once more and give the reason.
const SECOND_LOOK: Duration = Duration::from_secs(2);
/// How long a review may run past its deadline, to word its answer.
pub(super) const OVERTIME: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Deadline {
    pub at: Instant,
    first_call: bool,
}

struct Denial {
    update: String,
    time: Instant,
    deadline: Instant,
}

pub struct Deadlines {
    patience: Duration,
    denials: Mutex<Vec<Denial>>,
}

impl Deadlines {
    /// `patience` is how long a request may wait. The API server gives up on a call after 30 s.
    pub fn new(patience: Duration) -> Self {
        Self { patience, denials: Mutex::default() }
    }

    /// `update` names the object and its writer.
    pub(super) fn begin(&self, update: &str, now: Instant) -> Deadline {
        let mut denials = self.denials.lock().unwrap_or_else(PoisonError::into_inner);
        denials.retain(|denial| now < denial.time + SAME_REQUEST);
        match denials.iter().position(|denial| denial.update == update) {
            Some(n) => Deadline { at: denials.remove(n).deadline.max(now + SECOND_LOOK), first_call: false },
            None => Deadline { at: now + self.patience, first_call: true },
        }
    }

    /// A second denial reaches the client, whose retry gets a full wait again.
    pub(super) fn expect_second_call(&self, update: String, deadline: Deadline, now: Instant) {
        if deadline.first_call {
            let denial = Denial { update, time: now, deadline: deadline.at };
            self.denials.lock().unwrap_or_else(PoisonError::into_inner).push(denial);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_second_call_for_a_request_shares_its_deadline() {
        // Each call: what it updates, when it comes, when it is denied, and the deadline that it gets.
        let stories: [&[(&str, u64, u64, u64)]; 4] = [
            &[("web", 0, 26, 26), ("web", 26, 28, 28), ("web", 28, 54, 54), ("web", 54, 56, 56)],
            &[("web", 0, 10, 26), ("web", 10, 11, 26)],
            &[("web", 0, 26, 26), ("web", 27, 53, 53)],
            &[("web", 0, 26, 26), ("api", 26, 26, 52), ("web", 26, 28, 28)],
        ];
        let start = Instant::now();
        let second = |n| start + Duration::from_secs(n);
        for story in stories {
            let deadlines = Deadlines::new(Duration::from_secs(26));
            for &(update, comes, denied, expected) in story {
                let deadline = deadlines.begin(update, second(comes));
                assert_eq!(deadline.at, second(expected), "{update} at {comes} in {story:?}");
                deadlines.expect_second_call(update.into(), deadline, second(denied));
            }
        }
    }
}
