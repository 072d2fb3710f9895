//! One pass at a time works on a large workload. It holds several copies of it and of each revision.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OnceCell, OwnedMutexGuard};
use tokio::time::timeout;

use super::Failure;

pub(super) const HEAVY_BYTES: usize = 100_000;
/// Only so many passes run at once, so one that waits longer makes room for those of small workloads.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// What the passes of one process take turns at.
#[derive(Clone, Default)]
pub struct Line(Arc<Mutex<()>>);

/// One pass's place in the line. Once its turn has come, it keeps that until it is dropped.
#[derive(Clone)]
pub struct Ticket {
    line: Line,
    turn: Arc<OnceCell<OwnedMutexGuard<()>>>,
}

impl Line {
    pub fn ticket(&self) -> Ticket {
        Ticket { line: self.clone(), turn: Arc::default() }
    }
}

impl Ticket {
    /// Passes once the pass may parse so much JSON.
    pub async fn admit(&self, bytes: usize) -> Result<(), Failure> {
        if bytes <= HEAVY_BYTES {
            return Ok(());
        }
        let turn = self.turn.get_or_init(|| self.line.0.clone().lock_owned());
        let late = |_| Failure::Unavailable("reselect is busy with another large workload".into());
        timeout(LONGEST_WAIT, turn).await.map(drop).map_err(late)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_second_large_workload_gets_no_turn_while_the_first_has_its() {
        let line = Line::default();
        let (first, second) = (line.ticket(), line.ticket());
        let mut admitted = Vec::new();
        for (ticket, bytes) in [(&first, 1 << 20), (&first, 1 << 20), (&second, 1 << 10), (&second, 1 << 20)]
        {
            admitted.push(ticket.admit(bytes).await.is_ok());
        }
        drop(first);
        admitted.push(second.admit(1 << 20).await.is_ok());
        assert_eq!(admitted, [true, true, true, false, true]);
    }
}
