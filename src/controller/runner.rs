//! Lets a command-line process run migrations without racing an operator. It leases each
//! with an annotation that lapses unless it is renewed, and everyone else keeps off.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::api::keys::RUNNER;
use crate::engine::clock;
use crate::object::Object;

pub const LEASE_LASTS: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Runner {
    pub migrations: Vec<String>,
    id: String,
    is_leaving: Arc<AtomicBool>,
}

impl Runner {
    pub fn new(id: String) -> Self {
        Self { migrations: Vec::new(), id, is_leaving: Arc::default() }
    }

    /// The same process, for these migrations.
    pub fn of(&self, migrations: Vec<String>) -> Self {
        Self { migrations, ..Self::new(self.id.clone()) }
    }

    /// From now on its migrations run as if they were paused.
    pub fn leave(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }

    /// The annotation's value, from now.
    pub fn lease(&self) -> String {
        format!("{} {}", self.id, clock::now().as_second().saturating_add_unsigned(LEASE_LASTS.as_secs()))
    }
}

/// How long to keep off, if this migration is not ours to run.
pub fn leased_by_another(migration: &Object, runner: Option<&Runner>) -> Option<Duration> {
    let lease = migration.annotation(RUNNER).and_then(|lease| lease.rsplit_once(' '));
    let left = lease.and_then(|(_, until)| until.parse::<i64>().ok()?.checked_sub(clock::now().as_second()));
    // A lease far in the future was not made by a runner, and must not switch the operator off.
    let left = left
        .and_then(|left| u64::try_from(left).ok())
        .filter(|left| (1..=15 * LEASE_LASTS.as_secs()).contains(left));
    match runner {
        Some(runner) => lease.is_none_or(|(id, _)| id != runner.id).then_some(LEASE_LASTS),
        None => left.map(Duration::from_secs),
    }
}
