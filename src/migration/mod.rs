//! One workload's migration: from what was observed to the next writes, a wait or a blocker. It does
//! no I/O.
//!
//! A migration is a list of steps, and status names the one that is next. Start at `protocol/lists.rs`.

mod abort;
mod autoscalers;
mod bridge;
mod budget;
pub mod claims;
mod cleanup;
pub mod contention;
mod context;
pub mod deadline;
mod decide;
mod disruption;
mod forcing;
pub mod guard;
mod handover;
pub mod manifest;
mod merge;
mod need;
mod network;
mod orphans;
pub mod outcome;
pub mod preflight;
pub mod progress;
pub mod protocol;
mod quota;
pub mod report;
mod rivals;
mod roll;
mod selectors;
pub mod shards;
pub mod siblings;
pub mod state;
#[cfg(test)]
mod testing;
pub mod traces;

pub use decide::{Decision, decide};
pub use handover::ownership::would_conflict;
