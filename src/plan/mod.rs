//! The planner: from what was observed to the next writes, a wait or a blocker. It does no I/O.
//!
//! A migration is a list of steps ([`protocol`]), and status names the one that is next. A step is a
//! function that runs from top to bottom and returns `Ok` once its goal holds. Wherever it needs
//! something it leaves through `?` with a [`Halt`]: an object to read, a batch to write, evidence to
//! wait for. The caller sees to that and runs the step again from the top. So every step can be
//! repeated, which is also all that resuming after a crash takes.

mod abort;
mod autoscalers;
mod bridge;
mod budget;
mod caches;
mod cleanup;
mod context;
mod decide;
pub mod dependents;
mod halt;
mod handover;
mod hash_bridge;
mod in_place;
mod orphans;
pub mod preflight;
pub mod progress;
pub mod protocol;
mod rolling;
pub mod service_hold;
pub mod snapshot;
mod view;
mod write;

pub use decide::{Decision, Ending, Input, Rest, decide};
pub use halt::{Batch, Blocker, Halt, Note, Progress};
use halt::{apply, until};
pub use view::{Answer, Query, Refusal, View};
pub use write::{Action, Propagation, Write};
