//! Runs steps against a cluster, and knows nothing of what they are for.
//!
//! A step is a function of a [`View`] that does no I/O. It runs from top to bottom and returns `Ok`
//! once its goal is met. Wherever it needs something it leaves through `?` with a [`Halt`]: an object
//! to read, a batch to write, evidence to wait for. The [`Driver`] sees to that and runs the step
//! again from the top. So every step can be repeated, which is also all that resuming after a crash
//! takes.

pub mod clock;
pub mod cluster;
mod directory;
mod driver;
mod halt;
#[cfg(test)]
pub mod memory;
mod offline;
mod request;
mod store;
mod sweep;
mod view;
mod wake;
mod write;

pub use directory::{Directory, Served};
pub use driver::{Driver, Job, Outcome, Outlasting, Unfinished, pause};
pub use halt::{
    Blocker, Halt, Notable, Progress, apply, apply_then, has_passed, together, until, until_time,
};
pub use offline::Offline;
pub use request::{Query, Refusal};
pub use store::Store;
pub use sweep::{migration_of, sweep, token};
pub use view::View;
pub use wake::{Heed, Key, Waker, keep_directory_fresh};
pub use write::{Batch, Propagation, Write};
